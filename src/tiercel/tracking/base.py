"""What the trackers do alike: check their input, and hold one target."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from tiercel.box import Box
from tiercel.errors import TiercelError
from tiercel.image import Image, frame_view
from tiercel.realtime.clock import StageClock
from tiercel.tracking.batch import Batch
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.target import Target
from tiercel.tracking.track import Track


class BaseTracker(ABC):
    """A `Tracker`, given a way to make its target."""

    def __init__(self, executor: str) -> None:
        self.executor = executor
        self._target: Target[PositionFilter] | None = None

    @property
    def nbytes(self) -> int:
        """The memory that the target holds, without what all targets share."""
        return self._target.nbytes if self._target else 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, not on a first frame. A running track is untouched."""
        frame = np.zeros((32, 32, 3), np.uint8)  # one compiled form reads all kinds of frame
        batch = Batch(frame)
        batch.run([self._new_target(batch, Box(8.0, 8.0, 16.0, 16.0)).update(batch)])

    def start(self, frame: Image, box: Iterable[float]) -> None:
        """Follow what lies in `box`, in place of any earlier target."""
        batch = Batch(frame := frame_view(frame))
        target = self._new_target(batch, Box.checked(box, frame.shape[1], frame.shape[0]))
        batch.run([])
        self._target = target

    def update(self, frame: Image, clock: StageClock | None = None) -> Track:
        """Find the target in the next frame. `clock` gets the time of each stage."""
        return update_trackers([self], frame, clock)[0]

    @abstractmethod
    def _new_target(self, batch: Batch, box: Box) -> Target[PositionFilter]: ...


def update_trackers(
    trackers: Sequence[BaseTracker], frame: Image, clock: StageClock | None = None
) -> list[Track]:
    """What `update` would give for each, with the work of those on a GPU in one batch.

    They may differ in kind, settings and executor. If one refuses the frame, none is updated.
    """
    frame, targets = frame_view(frame), []
    for tracker in trackers:
        if tracker._target is None:
            raise TiercelError("the tracker has no target: call start(frame, box) first")
        tracker._target.check(frame)
        targets.append(tracker._target)
    if len(set(targets)) < len(targets):
        raise TiercelError("a tracker is listed twice, but can take a frame only once")
    batch = Batch(frame, clock)
    return batch.run([target.update(batch) for target in targets])
