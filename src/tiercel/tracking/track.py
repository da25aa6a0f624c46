"""What every tracker offers and reports."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from tiercel.box import Box
from tiercel.image import Image
from tiercel.realtime.clock import StageClock


class TrackState(enum.Enum):
    """Whether the target is in sight."""

    TRACKING = "tracking"
    OCCLUDED = "occluded"  # out of sight for a short while, and expected back nearby
    LOST = "lost"  # out of the frame, or out of sight for long


@dataclass(frozen=True)
class Track:
    """One frame's result. Unless the state is `TRACKING`, `box` is the last one known."""

    box: Box
    confidence: float  # from 0 to 1
    state: TrackState


class Tracker(Protocol):
    """Follows one target. Separate trackers may run on separate threads."""

    executor: str

    @property
    def nbytes(self) -> int: ...
    def warm_up(self) -> None: ...
    def start(self, frame: Image, box: Iterable[float]) -> None: ...
    def update(self, frame: Image, clock: StageClock | None = None) -> Track: ...
