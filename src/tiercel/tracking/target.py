"""One target of the KCF tracker: its position, then its shape, then learning."""

import itertools
from functools import partial
from typing import Any

from tiercel.box import Box
from tiercel.errors import FrameError
from tiercel.image import Image
from tiercel.realtime.clock import StageClock
from tiercel.tracking.confidence import Confidence, Cues, trust_at
from tiercel.tracking.pose import Pose
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.presets import Preset
from tiercel.tracking.pursuit import Point, Pursuit, Sighting
from tiercel.tracking.settings import TrackerSettings
from tiercel.tracking.shape_filter import ShapeFilter
from tiercel.tracking.steps import Steps
from tiercel.tracking.track import Track, TrackState

_LEAST_FIRST_SIDE = 8.0  # a thinner box is followed together with its surroundings
_LEAST_SIDE = 4.0
_OFF_CENTRE = 1.5  # cells
_REACH = 1 / 3  # of a window: beyond it the taper hides a target


class Target:
    """All that is known of one target."""

    def __init__(
        self, steps: Steps, settings: TrackerSettings, preset: Preset, frame: Image, box: Box
    ) -> None:
        self._steps, self._rate = steps, settings.learning_rate
        self._preset = preset
        self._size, self._dimensions = (frame.shape[1], frame.shape[0]), frame.ndim
        width, height = max(box.width, _LEAST_FIRST_SIDE), max(box.height, _LEAST_FIRST_SIDE)
        self._box_shares = box.width / width, box.height / height
        self._largest_side = max(width, height, 2 * max(self._size))
        self._pose = pose = Pose(*box.center, width, height)

        pixels = steps.pixels(frame)
        self._position = PositionFilter(steps, preset, pixels, pose)
        self._scale = ShapeFilter(steps, preset.scale, pixels, pose)
        self._others = [ShapeFilter(steps, axis, pixels, pose) for axis in preset.other_axes]
        self._turns = itertools.cycle(self._others)
        self._confidence = Confidence()
        if not preset.wary:
            settings = settings.changed(min_confidence=0)
        self._pursuit = Pursuit(settings, box, Box(0, 0, *self._size), preset.momentum)

    @property
    def nbytes(self) -> int:
        return self._position.nbytes + sum(each.nbytes for each in (self._scale, *self._others))

    def update(self, frame: Image, clock: StageClock) -> Track:
        if frame.shape[1::-1] != self._size:
            raise FrameError(
                f"the frame is {frame.shape[1]}x{frame.shape[0]}, but the track began at "
                f"{self._size[0]}x{self._size[1]}: start it again"
            )
        pixels = self._steps.pixels(frame)
        if self._tracking and frame.ndim != self._dimensions:  # from colour to grey, or back
            self._dimensions = frame.ndim
            self._position.centre_on(pixels, self._pose)
            self._position.learn_colours(1.0)
            self._confidence.usual = self._confidence.usual._replace(colour=0.0)
        window = self._position.window(self._pose).box
        sighting = self._pursuit.find(
            partial(self._glance, pixels),
            partial(self._examine, pixels, clock),
            (window.width * _REACH, window.height * _REACH),
        )
        if sighting:
            self._follow(pixels, clock, sighting.confidence)
        return self._pursuit.track

    @property
    def _tracking(self) -> bool:
        return self._pursuit.track.state is TrackState.TRACKING

    def _glance(self, pixels: Any, center: Point) -> Sighting:
        match = self._position.locate(pixels, self._pose.at(*center))
        cues = self._confidence.usual._replace(response=match.response, colour=match.colour)
        return Sighting(match.pose[:2], self._confidence.of(cues))

    def _examine(self, pixels: Any, clock: StageClock, center: Point, zoom: float) -> Sighting:
        match = self._position.locate(pixels, self._pose.at(*center).warped(zoom, zoom))
        if self._preset.second_look and match.shift > _OFF_CENTRE:
            match = self._position.locate(pixels, match.pose)
        clock.lap("locate" if self._tracking else "search")
        self._examined = match.pose
        self._cues = Cues(match.response, self._scale.measure(pixels, match.pose), match.colour)
        clock.lap("scale")
        return Sighting(match.pose[:2], self._confidence.of(self._cues))

    def _follow(self, pixels: Any, clock: StageClock, confidence: float) -> None:
        """Move to what was last examined, and learn from it."""
        sureness = confidence if self._preset.wary else 1.0
        self._move(self._scale.reshaped(self._examined, sureness))
        learners = [self._scale]
        if other := next(self._turns, None):
            other.measure(pixels, self._pose)
            self._move(other.reshaped(self._pose, sureness))
            learners.append(other)
        self._confirm(confidence)
        clock.lap("scale")

        trust = trust_at(sureness)
        self._confidence.learn(self._cues, trust)
        if not self._preset.second_look:  # the target may be far from its sample's middle
            self._position.centre_on(pixels, self._pose)
        self._position.learn(self._rate * trust)
        for learner in learners:
            learner.learn(self._rate * trust)
        clock.lap("learn")

    def _move(self, pose: Pose) -> None:
        """Take its place, and its shape too unless that is too small or too large."""
        sides = pose.width, pose.height
        fits = min(sides) >= _LEAST_SIDE and max(sides) <= self._largest_side
        self._pose = pose if fits else self._pose.at(pose.x, pose.y)

    def _confirm(self, confidence: float) -> None:
        self._pursuit.confirm(self._pose.warped(*self._box_shares).box, confidence)
