"""One target of the KCF tracker: its position, then its shape, then learning."""

from typing import Any

from tiercel.box import Box
from tiercel.errors import FrameError
from tiercel.image import Image
from tiercel.realtime.clock import StageClock
from tiercel.tracking.pose import Pose
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.presets import PRESETS
from tiercel.tracking.pursuit import Point, Pursuit, Sighting
from tiercel.tracking.settings import KcfSettings
from tiercel.tracking.shape_filter import ShapeFilter
from tiercel.tracking.steps import Steps
from tiercel.tracking.track import Track, TrackState

_LEAST_FIRST_SIDE = 8.0  # a thinner box is followed together with its surroundings
_LEAST_SIDE = 4.0


class Target:
    """All that is known of one target."""

    def __init__(self, steps: Steps, settings: KcfSettings, frame: Image, box: Box) -> None:
        self._steps, self._preset = steps, PRESETS[settings.preset]
        if not self._preset.recovers:
            settings = settings.changed(min_confidence=0)
        self._rate = settings.learning_rate
        self._size, self._dimensions = (frame.shape[1], frame.shape[0]), frame.ndim
        width, height = max(box.width, _LEAST_FIRST_SIDE), max(box.height, _LEAST_FIRST_SIDE)
        self._box_shares = box.width / width, box.height / height
        self._largest_side = max(width, height, 2 * max(self._size))
        self._pose = pose = Pose(*box.center, width, height)
        pixels = steps.pixels(frame)
        self._position = PositionFilter(steps, self._preset, pixels, pose)
        self._shapes = [ShapeFilter(steps, axis, pixels, pose) for axis in self._preset.axes]
        self._pursuit = Pursuit(settings, box, Box(0, 0, *self._size), self._preset.momentum)
        self._usual = 0.0
        self._usual_colour = 0.0
        self._n = 0

    @property
    def nbytes(self) -> int:
        return self._position.nbytes + sum(shape.nbytes for shape in self._shapes)

    def update(self, frame: Image, clock: StageClock) -> Track:
        if frame.shape[1::-1] != self._size:
            raise FrameError(
                f"the frame is {frame.shape[1]}x{frame.shape[0]}, but the track began at "
                f"{self._size[0]}x{self._size[1]}: start it again"
            )
        pixels = self._steps.pixels(frame)
        preset = self._preset

        def look(center: Point) -> Sighting:
            self.m = m = self._position.locate(pixels, self._pose.at(*center))
            c = max(m.response, 0) / (self._usual or 0.5)
            if self._usual_colour:
                c *= min(m.colour / self._usual_colour, preset.colour_cap) ** preset.colour_conf
            return Sighting(m.pose[:2], min(c, 1.0))

        stage = "locate" if self._pursuit.track.state is TrackState.TRACKING else "search"
        window = self._position.window(self._pose).box
        sighting = self._pursuit.find(look, (window.width / 3, window.height / 3))
        clock.lap(stage)
        if sighting:
            self._n += 1
            r = max(preset.usual_rate, 1 / self._n)
            self._usual += r * (min(max(self.m.response, 0.05), preset.usual_cap) - self._usual)
            self._usual_colour += r * (max(self.m.colour, 0) - self._usual_colour)
            rate = self._rate * (sighting.confidence >= preset.sure)
            if preset.early:
                rate = max(rate, preset.early / (self._n + preset.early_n))
            self._pose = self._pose.at(*sighting.center)
            if sighting.confidence >= preset.shape_sure:
                self._reshape(pixels, rate)
            clock.lap("scale")
            self._position.learn(pixels, self._pose, rate)
            self._pursuit.confirm(self._pose.warped(*self._box_shares).box, sighting.confidence)
            clock.lap("learn")
        return self._pursuit.track

    def _reshape(self, pixels: Any, rate: float) -> None:
        for shape in self._shapes:
            pose = shape.follow(pixels, self._pose, rate)
            sides = pose.width, pose.height
            if min(sides) >= _LEAST_SIDE and max(sides) <= self._largest_side:
                self._pose = pose
