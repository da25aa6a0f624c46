"""A frame, and the stream of them that each kind of input opens."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tiercel.errors import FrameError
from tiercel.frames.calibration import Camera
from tiercel.image import Image

DEFAULT_RATE = 30.0


class Deferred(NamedTuple):
    """A picture that is converted only if it is wanted. Either call may raise a `FrameError`."""

    image: Callable[[], Image]
    glance: Callable[[], Image]  # the cheapest view in which motion shows; it may be grey or turned


@dataclass(frozen=True)
class Frame:
    """One picture of an input. It stays valid after the next one is read."""

    picture: Image | Deferred
    index: int = 0  # position in the input; skipped and dropped frames leave gaps
    time: float = 0.0  # seconds from the first frame
    name: str = ""  # the file's stem, or the zero-padded index
    stamp_ns: int | None = None
    frame_id: str = ""
    calibration: Camera | None = None
    recorded_ns: int | None = None  # when a bag received it

    @property
    def image(self) -> Image:
        return self.picture.image() if isinstance(self.picture, Deferred) else self.picture

    @property
    def glance(self) -> Image:
        return self.picture.glance() if isinstance(self.picture, Deferred) else self.picture


@dataclass(frozen=True)
class Stream:
    """An open input. Its frames are not yet numbered, and their times have any origin."""

    frames: Iterator[Frame | FrameError]  # a bad frame is yielded, so that reading goes on
    rate: float = DEFAULT_RATE
    length: int | None = None
    topic: str = ""  # in a bag
