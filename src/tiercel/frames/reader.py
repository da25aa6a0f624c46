"""Reads an input on a thread of its own, and reconnects to a camera that stops."""

import atexit
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from tiercel.errors import FrameError, SourceError
from tiercel.frames.frame import Frame, Stream
from tiercel.frames.redaction import redact

Opener = Callable[[], AbstractContextManager[Stream]]

FIRST_RETRY_SECONDS = 0.25
LAST_RETRY_SECONDS = 8.0
_EXIT_SECONDS = 12.0  # a stalled camera times out once while connecting and once while probing

_live_readers: "weakref.WeakSet[Reader]" = weakref.WeakSet()


class Input(NamedTuple):
    """`name` is fit to print."""

    name: str
    opener: Opener
    live: bool


class Receiver(Protocol):
    """Hears from a `Reader`, on the reader's thread."""

    def opened(self, stream: Stream) -> None: ...
    def take(self, frame: Frame, position: int) -> None:
        """May raise a `FrameError` to have the frame skipped."""

    def skip(self, reason: str) -> None: ...
    def retry(self, reason: str) -> bool:
        """A camera has stopped, or has not answered: whether to try it again."""

    def ended(self, failure: SourceError | None) -> None: ...


class Reader:
    """The thread alone opens, reads and closes the input, so no decoder is shared."""

    def __init__(self, source: Input, receiver: Receiver, *, loop: bool = False) -> None:
        self.stopping = threading.Event()
        self._source, self._receiver, self._loop = source, receiver, loop
        self._position = self._taken = 0
        self.thread = threading.Thread(target=self._read, name="tiercel-source", daemon=True)
        if source.live:
            _live_readers.add(self)

    def _read(self) -> None:
        delay, failure = FIRST_RETRY_SECONDS, None
        while not self.stopping.is_set():
            before = self._taken
            failure = self._read_to_the_end()
            if not self._source.live:
                if self._loop and self._taken > before and not failure:
                    continue
                break
            if self._taken > before:
                delay = FIRST_RETRY_SECONDS
            cause = failure or f"{self._source.name}: the stream ended"
            if self.stopping.is_set() or not self._receiver.retry(
                f"{cause}; retrying in {delay:g} s"
            ):
                break
            self.stopping.wait(delay)
            delay = min(2 * delay, LAST_RETRY_SECONDS)
        self._receiver.ended(failure)

    def _read_to_the_end(self) -> SourceError | None:
        name, opener, live = self._source
        try:
            with opener() as stream:
                self._receiver.opened(stream)
                for item in stream.frames:
                    self._hand_on(item)
                    self._position += 1
                    if self.stopping.is_set():
                        break
        except Exception as error:  # noqa: BLE001 - the receiver hears of it
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            failure = SourceError(f"{name}: {redact(reason) if live else reason}")
            failure.__cause__ = None if live else error  # FFmpeg's errors quote the URL
            return failure
        return None

    def _hand_on(self, item: Frame | FrameError) -> None:
        try:
            if isinstance(item, FrameError):
                raise item
            self._receiver.take(item, self._position)
            self._taken += 1
        except FrameError as error:
            self._receiver.skip(f"skipped frame {self._position}: {error}")


@atexit.register
def _await_live_readers() -> None:
    """While FFmpeg waits it calls into Python, which crashes if the interpreter is gone."""
    readers = [each for each in _live_readers if each.thread.is_alive()]
    for reader in readers:
        reader.stopping.set()
    for reader in readers:
        reader.thread.join(_EXIT_SECONDS)
