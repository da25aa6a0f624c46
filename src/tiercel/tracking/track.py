"""What every tracker reports."""

import enum
from dataclasses import dataclass

from tiercel.box import Box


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
