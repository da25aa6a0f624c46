"""Turn the `executor` setting into the executor that really runs."""

import functools
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence

from tiercel.errors import ExecutorError, NoHardwareError, TiercelError
from tiercel.executors.cuda_device import open_cuda, simulating
from tiercel.executors.cuda_driver import find_gpu
from tiercel.executors.kv260.board import find_board, open_board

KV260_EXECUTORS = ("kv260", "kv260_sim")
EXECUTORS = ("auto", "cpu", "cuda", *KV260_EXECUTORS)
CUDA_SIMULATOR = "cuda_sim"  # how `cuda` is reported while Numba's simulator stands in

Opener = Callable[[], object]  # raises ExecutorError, with advice, unless the executor can run
Preparer = Callable[[str], object]  # builds on the named executor, and checks its first results

_OPENERS: dict[str, Opener] = {
    "cuda": open_cuda,
    **{name: functools.partial(open_board, name) for name in KV260_EXECUTORS},
}
# Cheap looks for the hardware alone, so that `auto` imports nothing on a machine without it.
_FINDERS: dict[str, Opener] = {"cuda": find_gpu, "kv260": find_board}
_passed_over: set[Hashable] = set()  # so that `auto` neither tries nor warns twice


def choose_executor(
    requested: str,
    available: Sequence[str],
    algorithm: str,
    openers: Mapping[str, Opener] | None = None,
    *,
    prepare: Preparer = lambda _: None,
    subject: Hashable = None,
) -> str:
    """The name to report. `available` lists the algorithm's executors, fastest first.

    `openers` replaces the usual opener of an executor, for an algorithm with other needs.
    `prepare` has succeeded on the executor that is returned. If it fails on an accelerator, `auto`
    says why and takes the next, for as long as the `subject`, such as a model, is the same.
    """
    openers = {**_OPENERS, **(openers or {})}
    if requested == "auto":
        for name in available[: available.index("cpu")]:
            if (attempt := (algorithm, name, subject)) not in _passed_over:
                if (objection := _objection(name, openers.get(name), prepare)) is None:
                    return name
                _passed_over.add(attempt)
                if objection:
                    logging.getLogger("tiercel").warning(
                        f"{algorithm} does without {name}: {objection}"
                    )
        requested = "cpu"
    if requested not in available:
        raise ExecutorError(
            f"this release has no {requested} executor for {algorithm}: "
            f"set executor to auto or {' or '.join(available)}"
        )
    if requested in openers:
        try:
            openers[requested]()
        except ExecutorError as error:
            raise ExecutorError(f"no {requested} executor for {algorithm}: {error}") from error
    prepare(_reported(requested))
    return _reported(requested)


def setting_for(executor: str) -> str:
    """The value of the setting that asks for a reported executor."""
    return "cuda" if executor == CUDA_SIMULATOR else executor


def _reported(name: str) -> str:
    return CUDA_SIMULATOR if name == "cuda" and simulating() else name


def _objection(name: str, opener: Opener | None, prepare: Preparer) -> str | None:
    """Why `auto` cannot take an accelerator; empty if there is simply none."""
    if _reported(name).endswith("_sim"):
        return ""
    try:
        if name in _FINDERS:
            _FINDERS[name]()
        if opener:
            opener()
        prepare(name)
    except NoHardwareError:
        return ""
    except TiercelError as error:
        return str(error)
    return None
