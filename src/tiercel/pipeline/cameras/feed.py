"""Plays one input into its channel: a camera as it comes, a file at its own rate."""

import time
from collections.abc import Callable
from dataclasses import replace

from tiercel.errors import SourceError
from tiercel.frames.frame import Frame, Stream
from tiercel.frames.reader import Input, Reader

ENDED = "the file has ended"

_MOST_LAG = 0.5  # seconds; a decoder that falls further behind slows the file down instead


class Feed:
    """`deliver` gets each frame with its time of capture, and `complain` why there is none."""

    def __init__(
        self,
        source: Input,
        deliver: Callable[[Frame, float], None],
        complain: Callable[[str], None],
        *,
        loop: bool,
        paced: bool,
    ) -> None:
        self.reader = Reader(source, self, loop=loop)
        self.has_ended = False
        self.failure: SourceError | None = None
        self._deliver, self._complain = deliver, complain
        self._paced = paced and not source.live
        self._origin: float | None = None
        self._next_due = self._period = 0.0

    def opened(self, stream: Stream) -> None:
        self._origin, self._period = None, 1 / stream.rate

    def take(self, frame: Frame, position: int) -> None:
        captured = now = time.perf_counter()
        if self._paced:
            if self._origin is None:
                self._origin = max(now, self._next_due) - frame.time
            if (lag := now - self._origin - frame.time) > _MOST_LAG:
                self._origin += lag
                self._complain(f"decoding fell {lag:.1f} s behind, so the file plays slowly")
            captured = self._origin + frame.time
            self._next_due = captured + self._period
            if self.reader.stopping.wait(max(captured - now, 0)):
                return
        self._deliver(replace(frame, index=position), captured)

    def skip(self, reason: str) -> None:
        self._complain(reason)

    def retry(self, reason: str) -> bool:
        self._complain(reason)
        return True

    def ended(self, failure: SourceError | None) -> None:
        if not self.reader.stopping.is_set():
            self.failure = failure
            self._complain(str(failure or ENDED))
        self.has_ended = True
