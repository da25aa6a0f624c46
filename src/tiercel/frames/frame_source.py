"""An input to iterate. It is read ahead, so that decoding overlaps the work on each frame."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from tiercel.errors import SourceError
from tiercel.frames.frame import DEFAULT_RATE, Frame, Stream
from tiercel.frames.reader import Input, Opener, Reader

FIRST_LIVE_FRAME_SECONDS = 20.0
_CLOSE_SECONDS = 0.5
_LIVE_NOTES = 100


class FrameSource:
    """The frames of one input, to be iterated once. `open_source` makes one.

    `on_skip` is called on the thread that iterates.
    """

    def __init__(
        self,
        name: str,
        opener: Opener,
        *,
        live: bool = False,
        rate: float = 0.0,
        on_skip: Callable[[str], None] | None = None,
    ) -> None:
        self.name, self.live = name, live
        self.rate = rate or DEFAULT_RATE
        self.length: int | None = None
        self.skipped = 0
        self.dropped = 0
        self.topic = ""
        self._wanted_rate, self._on_skip = rate, on_skip
        self._first_time: float | None = None

        self._changed = threading.Condition()
        self._waiting: Frame | None = None
        self._notes: deque[str] = deque(maxlen=_LIVE_NOTES if live else None)
        self._failure: SourceError | None = None
        self._ended = self._closed = False

        self._reader = Reader(Input(name, opener, live), self)
        self._reader.thread.start()
        try:
            self._await_first_frame()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "FrameSource":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Frame]:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting or self._notes or self._ended or self._closed
                )
                if self._closed:
                    return
                frame, self._waiting = self._waiting, None
                notes = [self._notes.popleft() for _ in range(len(self._notes))]
                self._changed.notify_all()
            if self._on_skip:
                for note in notes:
                    self._on_skip(note)
            if frame:
                yield frame
            elif not notes:
                if self._failure:
                    raise self._failure
                return

    def close(self) -> None:
        """End the iteration, from any thread. A stalled camera is let go at its timeout."""
        self._reader.stopping.set()
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._reader.thread.join(_CLOSE_SECONDS)

    def _await_first_frame(self) -> None:
        limit = FIRST_LIVE_FRAME_SECONDS if self.live else None
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended, limit)
            if self._waiting:
                return
            cause = f" ({self._notes[0]})" if self._notes else ""
            raise self._failure or SourceError(f"{self.name}: it has no usable frame{cause}")

    def opened(self, stream: Stream) -> None:
        self.rate, self.length = self._wanted_rate or stream.rate, stream.length
        self.topic, self._own_rate = stream.topic, stream.rate

    def take(self, frame: Frame, position: int) -> None:
        image = frame.image
        # A camera's own clock starts again with each connection.
        now = time.monotonic() if self.live else frame.time * self._own_rate / self.rate
        if self._first_time is None:
            self._first_time = now
        name, since = frame.name or f"{position:06d}", now - self._first_time
        with self._changed:
            self._changed.wait_for(lambda: self.live or not self._waiting or self._closed)
            if self._closed:
                return
            if self._waiting:
                self.dropped += 1
            self._waiting = replace(frame, picture=image, index=position, time=since, name=name)
            self._changed.notify_all()

    def skip(self, reason: str) -> None:
        self.skipped += 1
        self._note(reason)

    def retry(self, reason: str) -> bool:
        if has_worked := self._first_time is not None:
            self._note(reason)
        return has_worked

    def ended(self, failure: SourceError | None) -> None:
        with self._changed:
            self._failure, self._ended = failure, True
            self._changed.notify_all()

    def _note(self, text: str) -> None:
        with self._changed:
            self._notes.append(text)
            self._changed.notify_all()
