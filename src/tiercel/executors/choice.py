"""Turn the `executor` setting into the executor that really runs."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence

from tiercel.errors import ExecutorError
from tiercel.executors.cuda_device import open_cuda, simulating
from tiercel.executors.cuda_driver import find_gpu

EXECUTORS = ("auto", "cpu", "cuda", "kv260", "kv260_sim")
CUDA_SIMULATOR = "cuda_sim"  # how `cuda` is reported while Numba's simulator stands in

Opener = Callable[[], object]  # raises ExecutorError, with advice, unless the executor can run

_OPENERS: dict[str, Opener] = {"cuda": open_cuda}
# Cheap looks for the hardware alone, so that `auto` imports nothing on a machine without it.
_FINDERS: dict[str, Opener] = {"cuda": find_gpu}


def choose_executor(
    requested: str,
    available: Sequence[str],
    algorithm: str,
    openers: Mapping[str, Opener] | None = None,
) -> str:
    """The name to report. `available` lists the algorithm's executors, fastest first.

    `openers` replaces the usual opener of an executor, for an algorithm with other needs.
    """
    openers = {**_OPENERS, **(openers or {})}
    if requested == "auto":
        return next(name for name in available if _usable(name, openers.get(name), algorithm))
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
    return _reported(requested)


def setting_for(executor: str) -> str:
    """The value of the setting that asks for a reported executor."""
    return "cuda" if executor == CUDA_SIMULATOR else executor


def _reported(name: str) -> str:
    return CUDA_SIMULATOR if name == "cuda" and simulating() else name


def _usable(name: str, opener: Opener | None, algorithm: str) -> bool:
    if _reported(name).endswith("_sim") or not _has_hardware(name):
        return False
    try:
        if opener:
            opener()
    except ExecutorError as error:
        _warn_once(f"{algorithm} does without {name}, though the hardware is there: {error}")
        return False
    return True


@functools.cache
def _has_hardware(name: str) -> bool:
    try:
        if name in _FINDERS:
            _FINDERS[name]()
    except ExecutorError:
        return False
    return True


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("tiercel").warning(message)
