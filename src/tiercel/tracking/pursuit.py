"""The states of a track, and the search for a target that is out of sight, for any tracker."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from tiercel.box import Box
from tiercel.tracking.track import Track, TrackState

Point = tuple[float, float]

_VELOCITY_RATE = 0.3
_LEAST_IN_FRAME = 0.3  # of what was in it at the start: with less, the target has left
_LEAVING = 0.75  # a target out of sight is lost once less than this would be in the frame
_WIDENING = 0.1  # reaches that the search widens by on each frame
_WIDEST = 4  # reaches
_FAR_DOUBT = 0.3  # the further a sighting, the more look-alikes it could be
_SCATTER = 0.7548777, 0.5698403  # multiples of these, modulo 1, fill a square evenly


class Sighting(NamedTuple):
    """The likeliest place of the target near a point."""

    center: Point
    confidence: float


class PursuitSettings(Protocol):
    """The settings that a tracker must have to be pursued."""

    @property
    def min_confidence(self) -> float: ...
    @property
    def recovery_confidence(self) -> float: ...
    @property
    def occluded_frames(self) -> int: ...
    @property
    def search_windows(self) -> int: ...


class Pursuit:
    """Decides where a tracker looks, and whether to believe what it sees.

    On each frame call `find` and, if that gives a sighting, `confirm`; then read `track`.
    """

    def __init__(self, settings: PursuitSettings, box: Box, frame: Box, momentum: float) -> None:
        """`momentum` is the share of the target's velocity by which the next look leads it."""
        self.track = Track(box, 1.0, TrackState.TRACKING)
        self._settings, self._frame, self._momentum = settings, frame, momentum
        self._least_in_frame = _LEAST_IN_FRAME * self._share_in_frame(box.center)
        self._velocity = 0.0, 0.0
        self._unseen = self._searched = 0

    def find(self, look: Callable[[Point], Sighting], reach: Point) -> Sighting | None:
        """The last look's sighting, if it is believed. One look covers `reach` to each side.

        It takes one look while tracking, and otherwise at most `search_windows` + 2.
        """
        settings = self._settings
        if self._unseen:
            places = [self._expected(), *self._search_places(reach)]
            best = max(map(look, places), key=lambda sighting: sighting.confidence)
            best = look(best.center)  # a target off the middle of a window scores low
            distance = math.dist(best.center, self.track.box.center) / max(reach)
            doubt = _FAR_DOUBT * min(distance / _WIDEST, 1)
            needed = settings.recovery_confidence + doubt * (1 - settings.recovery_confidence)
        else:
            best, needed = look(self._ahead(self._momentum)), settings.min_confidence
        if best.confidence >= needed and self._share_in_frame(best.center) >= self._least_in_frame:
            return best
        self._unseen += 1
        left = self._share_in_frame(self._ahead(self._unseen)) < _LEAVING
        lost = left or self._unseen > settings.occluded_frames or self._lost
        state = TrackState.LOST if lost else TrackState.OCCLUDED
        self.track = Track(self.track.box, best.confidence, state)
        return None

    def confirm(self, box: Box, confidence: float) -> None:
        (x, y), (expected_x, expected_y) = box.center, self._ahead(1)
        if self._unseen:
            self._velocity = 0.0, 0.0
        else:
            self._velocity = (
                self._velocity[0] + _VELOCITY_RATE * (x - expected_x),
                self._velocity[1] + _VELOCITY_RATE * (y - expected_y),
            )
        self._unseen = 0
        self.track = Track(box, confidence, TrackState.TRACKING)

    @property
    def _lost(self) -> bool:
        return self.track.state is TrackState.LOST

    def _ahead(self, frames: float) -> Point:
        x, y = self.track.box.center
        return x + frames * self._velocity[0], y + frames * self._velocity[1]

    def _expected(self) -> Point:
        """By turns, where the target would be had it gone on, and had it stopped."""
        return self._ahead(self._unseen + 1 if self._unseen % 2 and not self._lost else 0)

    def _search_places(self, reach: Point) -> Iterator[Point]:
        """Places round the last one; once the target is lost, every other is anywhere."""
        radius = min(1 + _WIDENING * self._unseen, _WIDEST)
        for _ in range(self._settings.search_windows):
            self._searched += 1
            anywhere = self._lost and self._searched % 2
            x, y = (
                _scattered(
                    self._searched * step, middle, math.inf if anywhere else radius * by, end
                )
                for step, middle, by, end in zip(
                    _SCATTER, self.track.box.center, reach, self._frame[2:], strict=True
                )
            )
            yield x, y

    def _share_in_frame(self, center: Point) -> float:
        """Of the box if it were there, or of the frame where that is smaller."""
        frame, (_, _, width, height) = self._frame, self.track.box
        inside = Box(center[0] - width / 2, center[1] - height / 2, width, height).overlap(frame)
        return inside / (min(width, frame.width) * min(height, frame.height))


def _scattered(turns: float, middle: float, radius: float, end: float) -> float:
    low, high = max(middle - radius, 0), min(middle + radius, end)
    return low + turns % 1 * (high - low)
