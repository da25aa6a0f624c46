"""Turn the `executor` setting into the executor that really runs."""

from collections.abc import Sequence

from tiercel.errors import ExecutorError

EXECUTORS = ("auto", "cpu", "cuda", "kv260", "kv260_sim")


def choose_executor(requested: str, available: Sequence[str], algorithm: str) -> str:
    """`available` lists the algorithm's executors, fastest first."""
    if requested == "auto":
        return next(name for name in available if name != "kv260_sim")
    if requested not in available:
        raise ExecutorError(
            f"this release has no {requested} executor for {algorithm}: "
            f"set executor to auto or {' or '.join(available)}"
        )
    return requested
