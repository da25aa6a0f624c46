"""Reads an input on a thread of its own, so that decoding overlaps the work on each frame."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

from tiercel.errors import FrameError, SourceError
from tiercel.frames.frame import DEFAULT_RATE, Frame, Stream
from tiercel.frames.redaction import redact

Opener = Callable[[], AbstractContextManager[Stream]]

FIRST_LIVE_FRAME_SECONDS = 20.0
FIRST_RETRY_SECONDS = 0.25
LAST_RETRY_SECONDS = 8.0
_CLOSE_SECONDS = 0.5
_LIVE_NOTES = 100


class FrameSource:
    """The frames of one input, to be iterated once. `open_source` makes one.

    The reading thread alone opens, reads and closes the input, so no decoder is shared.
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
        self._opener, self._wanted_rate, self._on_skip = opener, rate, on_skip
        self._position = 0
        self._first_time: float | None = None

        self._changed = threading.Condition()
        self._waiting: Frame | None = None
        self._notes: deque[str] = deque(maxlen=_LIVE_NOTES if live else None)
        self._failure: SourceError | None = None
        self._ended = self._closed = False

        self._thread = threading.Thread(target=self._read, name="tiercel-source", daemon=True)
        self._thread.start()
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
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_SECONDS)

    def _await_first_frame(self) -> None:
        limit = FIRST_LIVE_FRAME_SECONDS if self.live else None
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended, limit)
            if self._waiting:
                return
            cause = f" ({self._notes[0]})" if self._notes else ""
            raise self._failure or SourceError(f"{self.name}: it has no usable frame{cause}")

    def _read(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._closed:
            started_at = self._position
            failure = self._read_to_the_end()
            if not self.live or self._first_time is None:
                self._failure = failure
                break
            if self._position > started_at:
                delay = FIRST_RETRY_SECONDS
            self._note(f"{failure or f'{self.name}: the stream ended'}; retrying in {delay:g} s")
            with self._changed:
                self._changed.wait_for(lambda: self._closed, delay)
            delay = min(2 * delay, LAST_RETRY_SECONDS)
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read_to_the_end(self) -> SourceError | None:
        try:
            with self._opener() as stream:
                self.rate, self.length = self._wanted_rate or stream.rate, stream.length
                for item in stream.frames:
                    if isinstance(item, FrameError):
                        self.skipped += 1
                        self._note(f"skipped frame {self._position}: {item}")
                    else:
                        self._offer(self._placed(item, stream))
                    self._position += 1
                    if self._closed:
                        break
        except Exception as error:  # noqa: BLE001 - it is raised again by the iteration
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            failure = SourceError(f"{self.name}: {redact(reason) if self.live else reason}")
            failure.__cause__ = None if self.live else error  # FFmpeg's errors quote the URL
            return failure
        return None

    def _placed(self, frame: Frame, stream: Stream) -> Frame:
        # A camera's own clock starts again with each connection.
        now = time.monotonic() if self.live else frame.time * stream.rate / self.rate
        if self._first_time is None:
            self._first_time = now
        name = frame.name or f"{self._position:06d}"
        return replace(frame, index=self._position, time=now - self._first_time, name=name)

    def _offer(self, frame: Frame) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.live or not self._waiting or self._closed)
            if self._closed:
                return
            if self._waiting:
                self.dropped += 1
            self._waiting = frame
            self._changed.notify_all()

    def _note(self, text: str) -> None:
        with self._changed:
            self._notes.append(text)
            self._changed.notify_all()
