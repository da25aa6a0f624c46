"""The latest frames, so that a box can start on the frame that it was drawn on."""

from collections import deque
from typing import NamedTuple

from tiercel.box import Box
from tiercel.errors import BoxError
from tiercel.image import Image

_MAX_BYTES = 256 << 20
_LONGEST_WAIT_NS = 5_000_000_000
_EDGE = 2  # pixels


class Moment(NamedTuple):
    """A frame, its position in the stream and its time."""

    number: int
    stamp_ns: int
    frame: Image

    def cuts_off(self, box: Box) -> bool:
        """Whether the box reaches the frame's edge, so that part of its object may be beyond."""
        height, width = self.frame.shape[:2]
        return min(box.x, box.y, width - box.x - box.width, height - box.y - box.height) < _EDGE


class FrameHistory:
    """Keeps references, not copies: a frame must not change after it is added."""

    def __init__(self) -> None:
        self._moments: deque[Moment] = deque()

    @property
    def newest(self) -> Moment | None:
        return self._moments[-1] if self._moments else None

    def add(self, frame: Image, stamp_ns: int, length: int) -> Moment:
        moment = Moment(self.newest.number + 1 if self.newest else 0, stamp_ns, frame)
        self._moments.append(moment)
        while len(self._moments) > max(min(length, _MAX_BYTES // frame.nbytes), 1):
            self._moments.popleft()
        return moment

    def after(self, number: int) -> list[Moment]:
        return [moment for moment in self._moments if moment.number > number]

    def at(self, stamp_ns: int) -> Moment | None:
        """The frame nearest to a stamp, or the newest for 0. None if it is still to come."""
        newest = self.newest
        if newest and stamp_ns - newest.stamp_ns > _LONGEST_WAIT_NS:
            raise BoxError(
                f"the stamp is {(stamp_ns - newest.stamp_ns) / 1e9:.1f} s after the newest "
                "frame's: give the image's own stamp, or 0 for the newest frame"
            )
        if newest is None or stamp_ns > newest.stamp_ns:
            return None
        if stamp_ns == 0:
            return newest
        oldest = min(moment.stamp_ns for moment in self._moments)
        if stamp_ns < oldest:
            raise BoxError(
                f"the box is {(newest.stamp_ns - stamp_ns) / 1e9:.2f} s older than the newest "
                f"frame, and the history covers {(newest.stamp_ns - oldest) / 1e9:.2f} s: raise "
                f"history_frames (it holds up to {_MAX_BYTES >> 20} MB), or give the stamp 0"
            )
        # Dropped frames leave gaps, so the very frame may be missing.
        return min(reversed(self._moments), key=lambda moment: abs(moment.stamp_ns - stamp_ns))
