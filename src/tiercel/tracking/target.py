"""One target of the KCF tracker: its position, then its shape, then learning."""

import itertools
from typing import Generic, Protocol, TypeVar

from tiercel.box import Box
from tiercel.errors import FrameError
from tiercel.image import Image
from tiercel.tracking.batch import Batch
from tiercel.tracking.confidence import Confidence, Cues, trust_at
from tiercel.tracking.pose import Pose
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.presets import Axis, Preset
from tiercel.tracking.pursuit import Point, Pursuit, Sighting
from tiercel.tracking.settings import TrackerSettings
from tiercel.tracking.shape_filter import ShapeFilter
from tiercel.tracking.track import Track, TrackState

_LEAST_FIRST_SIDE = 8.0  # a thinner box is followed together with its surroundings
_LEAST_SIDE = 4.0
_OFF_CENTRE = 1.5  # cells
_REACH = 1 / 3  # of a window: beyond it the taper hides a target

P_co = TypeVar("P_co", bound=PositionFilter, covariant=True)


class Filters(Protocol[P_co]):
    """An executor."""

    def position(self, preset: Preset, pose: Pose) -> P_co: ...
    def shape(self, axis: Axis, pose: Pose) -> ShapeFilter: ...


class Target(Generic[P_co]):
    """All that is known of one target, and every decision about it, on any executor."""

    def __init__(
        self,
        filters: Filters[P_co],
        settings: TrackerSettings,
        preset: Preset,
        batch: Batch,
        box: Box,
    ) -> None:
        self._preset, self._rate, frame = preset, settings.learning_rate, batch.frame
        self._size, self._dimensions = (frame.shape[1], frame.shape[0]), frame.ndim
        width, height = max(box.width, _LEAST_FIRST_SIDE), max(box.height, _LEAST_FIRST_SIDE)
        self._box_shares = box.width / width, box.height / height
        self._largest_side = max(width, height, 2 * max(self._size))
        self._pose = pose = Pose(*box.center, width, height)

        self._position = filters.position(preset, pose)
        self._scale = filters.shape(preset.scale, pose)
        self._others = [filters.shape(axis, pose) for axis in preset.other_axes]
        self._learn_here(batch, 1.0)
        self._turns = itertools.cycle(self._others)
        self._confidence = Confidence()
        if not preset.wary:
            settings = settings.changed(min_confidence=0)
        self._pursuit = Pursuit(settings, box, Box(0, 0, *self._size), preset.momentum)

    @property
    def nbytes(self) -> int:
        return self._position.nbytes + sum(each.nbytes for each in (self._scale, *self._others))

    def check(self, frame: Image) -> None:
        if frame.shape[1::-1] != self._size:
            raise FrameError(
                f"the frame is {frame.shape[1]}x{frame.shape[0]}, but the track began at "
                f"{self._size[0]}x{self._size[1]}: start it again"
            )

    async def update(self, batch: Batch) -> Track:
        if batch.frame.ndim != self._dimensions and self._tracking:  # from colour to grey, or back
            self._dimensions = batch.frame.ndim
            self._position.centre_on(batch, self._pose)
            self._position.learn_colours(batch, 1.0)
            self._confidence.usual = self._confidence.usual._replace(colour=0.0)
        if sighting := await self._pursuit.find(self, batch):
            await self._follow(batch, sighting.confidence)
        return self._pursuit.track

    @property
    def _tracking(self) -> bool:
        return self._pursuit.track.state is TrackState.TRACKING

    def reach(self) -> Point:
        window = self._position.window(self._pose).box
        return window.width * _REACH, window.height * _REACH

    async def glance(self, batch: Batch, center: Point) -> Sighting:
        match = await self._position.locate(batch, self._pose.at(*center), glance=True)
        cues = self._confidence.usual._replace(response=match.response, colour=match.colour)
        return Sighting(match.pose[:2], self._confidence.of(cues))

    async def examine(self, batch: Batch, center: Point, zoom: float) -> Sighting:
        match = await self._position.locate(batch, self._expected(center, zoom))
        if self._preset.second_look and match.shift > _OFF_CENTRE:
            match = await self._position.locate(batch, match.pose)
        batch.clock.lap("locate" if self._tracking else "search")
        self._examined = match.pose
        likeness = await self._scale.measure(batch, match.pose)
        self._cues = Cues(match.response, likeness, match.colour)
        batch.clock.lap("scale")
        return Sighting(match.pose[:2], self._confidence.of(self._cues))

    async def _follow(self, batch: Batch, confidence: float) -> None:
        """Move to what was last examined, and learn from it."""
        sureness = confidence if self._preset.wary else 1.0
        self._move(self._scale.reshaped(self._examined, sureness))
        learners = [self._scale]
        if other := next(self._turns, None):
            await other.measure(batch, self._pose)
            self._move(other.reshaped(self._pose, sureness))
            learners.append(other)
        self._confirm(confidence)
        batch.clock.lap("scale")

        trust = trust_at(sureness)
        self._confidence.learn(self._cues, trust)
        if not self._preset.second_look:  # the target may be far from its sample's middle
            self._position.centre_on(batch, self._pose)
        self._position.learn(batch, self._rate * trust)
        for learner in learners:
            learner.learn(batch, self._rate * trust)
        batch.clock.lap("learn")

    def _learn_here(self, batch: Batch, rate: float) -> None:
        """Every filter takes a new sample at the pose, and learns from it."""
        learners: list[PositionFilter | ShapeFilter] = [self._position, self._scale, *self._others]
        for learner in learners:
            learner.centre_on(batch, self._pose)
            learner.learn(batch, rate)

    def _expected(self, center: Point, zoom: float) -> Pose:
        _, _, width, height, angle = self._pose
        return Pose(*center, width * zoom, height * zoom, angle)

    def _move(self, pose: Pose) -> None:
        """Take its place, and its shape too unless that is too small or too large."""
        largest = self._largest_side
        fits = _LEAST_SIDE <= pose.width <= largest and _LEAST_SIDE <= pose.height <= largest
        self._pose = pose if fits else self._pose.at(pose.x, pose.y)

    def _confirm(self, confidence: float) -> None:
        self._pursuit.confirm(self._pose.warped(*self._box_shares).box, confidence)
