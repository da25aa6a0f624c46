"""Join results from several topics with the frame that they belong to."""

import threading
import time
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")

_KEPT = 8
_STALE_NS = 500_000_000
_SILENT_SECONDS = 1.0


class RecentResults(Generic[T]):
    """The latest few results of each named stream. Threads may share it."""

    def __init__(self) -> None:
        self._streams: dict[str, deque[tuple[int, T]]] = {}
        self._heard_at: dict[str, float] = {}
        self._changed = threading.Condition()

    def add(self, name: str, stamp_ns: int, result: T) -> None:
        with self._changed:
            self._streams.setdefault(name, deque(maxlen=_KEPT)).append((stamp_ns, result))
            self._heard_at[name] = time.monotonic()
            self._changed.notify_all()

    def await_stamp(self, stamp_ns: int, seconds: float) -> dict[str, T]:
        """Each stream's result for that frame or, if it skipped the frame, one from just before.

        Waits for the streams that have spoken lately.
        """

        def answered() -> bool:
            lately = time.monotonic() - _SILENT_SECONDS
            awaited = (name for name, at in self._heard_at.items() if at > lately)
            return all(self._streams[name][-1][0] >= stamp_ns for name in awaited)

        with self._changed:
            self._changed.wait_for(answered, seconds)
            return {
                name: result
                for name, stream in self._streams.items()
                for at, result in stream
                if 0 <= stamp_ns - at < _STALE_NS
            }
