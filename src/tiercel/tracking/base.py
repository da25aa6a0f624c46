"""What the trackers do alike: check their input, and hold one target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from tiercel.box import Box
from tiercel.errors import TiercelError
from tiercel.executors.choice import choose_executor
from tiercel.image import Image, frame_view
from tiercel.realtime.clock import StageClock
from tiercel.tracking.cpu import CpuSteps
from tiercel.tracking.steps import Steps
from tiercel.tracking.target import Target
from tiercel.tracking.track import Track

_EXECUTORS: dict[str, Callable[[], Steps]] = {"cpu": CpuSteps}


class BaseTracker(ABC):
    """A `Tracker`, given a way to make its target."""

    def __init__(self, executor: str, algorithm: str) -> None:
        self.executor = choose_executor(executor, tuple(_EXECUTORS), algorithm)
        self._steps = _EXECUTORS[self.executor]()
        self._target: Target | None = None

    @property
    def nbytes(self) -> int:
        """The memory that the target holds, without what all targets share."""
        return self._target.nbytes if self._target else 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, not on a first frame. A running track is untouched."""
        frame = np.zeros((32, 32, 3), np.uint8)  # one compiled form reads all kinds of frame
        self._new_target(frame, Box(8.0, 8.0, 16.0, 16.0)).update(frame, StageClock())

    def start(self, frame: Image, box: Iterable[float]) -> None:
        """Follow what lies in `box`, in place of any earlier target."""
        frame = frame_view(frame)
        self._target = self._new_target(frame, Box.checked(box, frame.shape[1], frame.shape[0]))

    def update(self, frame: Image, clock: StageClock | None = None) -> Track:
        """Find the target in the next frame. `clock` gets the time of each stage."""
        if self._target is None:
            raise TiercelError("the tracker has no target: call start(frame, box) first")
        return self._target.update(frame_view(frame), clock or StageClock())

    @abstractmethod
    def _new_target(self, frame: Image, box: Box) -> Target: ...
