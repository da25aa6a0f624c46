"""The KCF tracker as its users see it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tiercel.box import Box
from tiercel.errors import TiercelError
from tiercel.executors.choice import choose_executor
from tiercel.image import Image, frame_view
from tiercel.realtime.clock import StageClock
from tiercel.tracking.cpu import CpuSteps
from tiercel.tracking.settings import KcfSettings
from tiercel.tracking.steps import Steps
from tiercel.tracking.target import Target
from tiercel.tracking.track import Track

_EXECUTORS: dict[str, Callable[[], Steps]] = {"cpu": CpuSteps}


class KcfTracker:
    """Follows one target's place and size. Keyword arguments are the fields of `KcfSettings`."""

    def __init__(self, settings: KcfSettings | None = None, **changes: Any) -> None:
        self.settings = (settings or KcfSettings()).changed(**changes)
        self.executor = choose_executor(self.settings.executor, tuple(_EXECUTORS), "KCF tracking")
        self._steps = _EXECUTORS[self.executor]()
        self._target: Target | None = None

    @property
    def nbytes(self) -> int:
        """The memory that the target's filters hold."""
        return self._target.nbytes if self._target else 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, not on a first frame. A running track is untouched."""
        frame = np.zeros((32, 32, 3), np.uint8)
        spare = KcfTracker(executor=self.executor)
        spare.start(frame, (8, 8, 16, 16))  # one compiled form reads all kinds of frame
        spare.update(frame)

    def start(self, frame: Image, box: Iterable[float]) -> None:
        """Follow what lies in `box`, in place of any earlier target."""
        frame = frame_view(frame)
        checked = Box.checked(box, frame.shape[1], frame.shape[0])
        self._target = Target(self._steps, self.settings, frame, checked)

    def update(self, frame: Image, clock: StageClock | None = None) -> Track:
        """Find the target in the next frame. `clock` gets locate or search, scale, learn."""
        if self._target is None:
            raise TiercelError("the tracker has no target: call start(frame, box) first")
        return self._target.update(frame_view(frame), clock or StageClock())
