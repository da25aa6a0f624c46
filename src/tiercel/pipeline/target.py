"""One target among many: a tracker with an identity, a recent path and a velocity."""

import math
from collections import deque
from typing import NamedTuple

from tiercel.box import Box
from tiercel.pipeline.history import Moment
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.track import Track, TrackState

_VELOCITY_SECONDS = 0.1  # the time constant of its smoothing


class TargetReport(NamedTuple):
    """A target in the newest frame. `velocity` is its centre's, in pixels a second."""

    id: int
    label: str
    track: Track
    velocity: tuple[float, float]


class Target:
    """`offered` marks one that came from a detector or from blobs, not from a person."""

    def __init__(self, identity: int, label: str, tracker: BaseTracker, *, offered: bool) -> None:
        self.id, self.label, self.tracker, self.offered = identity, label, tracker, offered
        self.first_number = math.inf
        self.admitted = False  # it has caught up once, and was found to be no double
        self.unconfirmed = 0  # offers in a row that had no box on it
        self.lost_seconds = 0.0
        self._late = False
        self._velocity: tuple[float, float] | None = None

    def start(self, moment: Moment, box: Box, path_length: int) -> None:
        """Start, or start again, on that frame."""
        self.tracker.start(moment.frame, box)
        self.started_cut_off = moment.cuts_off(box)
        self.track = Track(box, 1.0, TrackState.TRACKING)
        self.number = self.last_seen = self.started_at = moment.number
        self._stamp_ns, self.lost_seconds = moment.stamp_ns, 0.0
        self._path = deque([(moment.number, box)], maxlen=path_length)
        self.first_number = min(self.first_number, moment.number)

    def step(self, moment: Moment, track: Track) -> None:
        """Take what its tracker found in that frame."""
        before, self.track = self.track, track
        seconds = max(moment.stamp_ns - self._stamp_ns, 0) / 1e9
        # One late frame does not turn the clock back; two in a row do.
        self._late = moment.stamp_ns < self._stamp_ns and not self._late
        self.number = moment.number
        self._stamp_ns = self._stamp_ns if self._late else moment.stamp_ns
        lost = self.track.state is TrackState.LOST
        self.lost_seconds = self.lost_seconds + seconds if lost else 0.0
        if self.in_sight:
            self.last_seen = moment.number
            self._path.append((moment.number, self.track.box))
        if not self.in_sight or before.state is not TrackState.TRACKING:
            self._velocity = None
        elif seconds:
            (x, y), (old_x, old_y) = self.track.box.center, before.box.center
            new = (x - old_x) / seconds, (y - old_y) / seconds
            old, weight = self._velocity or new, seconds / (seconds + _VELOCITY_SECONDS)
            self._velocity = (
                old[0] + weight * (new[0] - old[0]),
                old[1] + weight * (new[1] - old[1]),
            )

    @property
    def in_sight(self) -> bool:
        return self.track.state is TrackState.TRACKING

    def box_at(self, number: int) -> Box:
        """Where it was in that frame, or in the nearest one in which it was in sight."""
        return min(self._path, key=lambda seen: abs(seen[0] - number))[1]

    def report(self) -> TargetReport:
        return TargetReport(self.id, self.label, self.track, self._velocity or (0.0, 0.0))
