"""The states of a track, and the search for a target that is out of sight, for any tracker."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol, TypeVar

from tiercel.box import Box
from tiercel.tracking.lockstep import together
from tiercel.tracking.settings import TrackerSettings
from tiercel.tracking.track import Track, TrackState

Point = tuple[float, float]
C = TypeVar("C", contravariant=True)

_VELOCITY_RATE = 0.3
_COURSE_RATE = 0.1  # slow, because a box drags on the edge of whatever starts to hide the target
_LEAST_IN_FRAME = 0.3  # of what was in it at the start: with less, the target has left
_LEAVING = 0.75  # a target out of sight is lost once less than this would be in the frame
_BLINK = 2  # frames out of sight after which a target is still on its course
_WIDENING = 0.1  # reaches that the search widens by on each frame
_WIDEST = 4  # reaches
_FAR_DOUBT = 0.3  # the further a sighting, the more look-alikes it could be
_PACES = 1.5, 1.0, 0.0, 1.0, 0.5, 0.0
_ZOOMS = 1.0, 1.0, 1.2, 1.0, 1 / 1.2  # a hidden target may come nearer, or go further
_SCATTER = 0.7548777, 0.5698403  # multiples of these, modulo 1, fill a square evenly


class Sighting(NamedTuple):
    """The likeliest place of the target near a point."""

    center: Point
    confidence: float


class Seeker(Protocol[C]):
    """A tracker's ways of looking. `context` is what it gave to `Pursuit.find`."""

    def reach(self) -> Point:
        """How far a glance covers to either side, and up and down."""

    async def glance(self, context: C, center: Point, /) -> Sighting:
        """A cheap look. Several may be under way together."""

    async def examine(self, context: C, center: Point, zoom: float, /) -> Sighting:
        """A full look, with a factor on the target's size."""


class Pursuit:
    """Decides where a tracker looks, and whether to believe what it sees.

    On each frame call `find` and, if that gives a sighting, `confirm`; then read `track`.
    """

    def __init__(self, settings: TrackerSettings, box: Box, frame: Box, momentum: float) -> None:
        """`momentum` is the share of the target's velocity by which the next look leads it."""
        self.track = Track(box, 1.0, TrackState.TRACKING)
        self._settings, self._frame, self._momentum = settings, frame, momentum
        self._least_in_frame = _LEAST_IN_FRAME * self._share_in_frame(box.center)
        self._velocity = self._course = 0.0, 0.0
        self._center = self._likeliest = box.center
        self._unseen = self._searched = 0

    async def find(self, seeker: Seeker[C], context: C) -> Sighting | None:
        """Examine one place, and return the sighting if it is believed.

        While the target is out of sight, that place is the best of `search_windows` + 2 glances.
        """
        settings = self._settings
        if self._unseen:
            reach = seeker.reach()
            places = [self._likeliest, self._expected(), *self._search_places(reach)]
            glances = await together(seeker.glance(context, place) for place in places)
            best = max(glances, key=lambda sighting: sighting.confidence)
            zoom = _ZOOMS[(self._unseen - 1) % len(_ZOOMS)]
            best = await seeker.examine(context, best.center, zoom)
            expected = self._center, self._ahead(self._course, self._unseen + 1)
            distance = min(math.dist(best.center, each) for each in expected) / max(reach)
            doubt = _FAR_DOUBT * (1 if self._has_left() else min(distance / _WIDEST, 1))
            needed = settings.recovery_confidence + doubt * (1 - settings.recovery_confidence)
        else:
            best = await seeker.examine(context, self._ahead(self._velocity, self._momentum), 1.0)
            needed = settings.min_confidence
        if best.confidence >= needed and self._share_in_frame(best.center) >= self._least_in_frame:
            return best
        self._unseen += 1
        self._likeliest = best.center
        lost = self._lost or self._has_left() or self._unseen > settings.occluded_frames
        state = TrackState.LOST if lost else TrackState.OCCLUDED
        self.track = Track(self.track.box, best.confidence, state)
        return None

    def confirm(self, box: Box, confidence: float) -> None:
        (old_x, old_y), self._center = self._center, box.center
        if self._unseen:
            self._velocity = 0.0, 0.0
            self._course = self._course if self._unseen <= _BLINK else self._velocity
        else:
            step = self._center[0] - old_x, self._center[1] - old_y
            self._velocity = _towards(self._velocity, step, _VELOCITY_RATE)
            self._course = _towards(self._course, step, _COURSE_RATE * confidence**2)
        self._unseen = 0
        self.track = Track(box, confidence, TrackState.TRACKING)

    @property
    def _lost(self) -> bool:
        return self.track.state is TrackState.LOST

    def _has_left(self) -> bool:
        return self._share_in_frame(self._ahead(self._course, self._unseen)) < _LEAVING

    def _ahead(self, velocity: Point, frames: float) -> Point:
        x, y = self._center
        return x + frames * velocity[0], y + frames * velocity[1]

    def _expected(self) -> Point:
        """By turns, where the target would be had it gone on, slowed, hurried or stopped."""
        pace = 0 if self._lost else _PACES[self._unseen % len(_PACES)]
        return self._ahead(self._course, (self._unseen + 1) * pace)

    def _search_places(self, reach: Point) -> Iterator[Point]:
        """Places round the last one; once the target is lost, every other is anywhere."""
        radius = min(1 + _WIDENING * self._unseen, _WIDEST)
        x, y = self._center
        for _ in range(self._settings.search_windows):
            self._searched += 1
            index, anywhere = divmod(self._searched, 2) if self._lost else (self._searched, 0)
            span = math.inf if anywhere else radius
            yield (
                _scattered(index * _SCATTER[0], x, span * reach[0], self._frame.width),
                _scattered(index * _SCATTER[1], y, span * reach[1], self._frame.height),
            )

    def _share_in_frame(self, center: Point) -> float:
        """Of the box if it were there, or of the frame where that is smaller."""
        frame, (_, _, width, height) = self._frame, self.track.box
        left, top = center[0] - width / 2, center[1] - height / 2
        if 0 <= left <= frame.width - width and 0 <= top <= frame.height - height:
            return 1.0
        inside = Box(left, top, width, height).overlap(frame)
        return inside / (min(width, frame.width) * min(height, frame.height))


def _towards(old: Point, new: Point, rate: float) -> Point:
    return old[0] + rate * (new[0] - old[0]), old[1] + rate * (new[1] - old[1])


def _scattered(turns: float, middle: float, radius: float, end: float) -> float:
    low, high = max(middle - radius, 0), min(middle + radius, end)
    return low + turns % 1 * (high - low)
