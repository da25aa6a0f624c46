"""A map initializer on a stream: each attempt with its stamps, and the pose in a map."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from tiercel.frames.calibration import Camera
from tiercel.image import Image
from tiercel.initialization.attempt import Attempt, Map
from tiercel.initialization.initializer import MapInitializer
from tiercel.initialization.settings import InitializerSettings
from tiercel.realtime.clock import StageClock

SCALE_NOTE = "the scale is arbitrary: the points' median depth is 1"


class StampedAttempt(NamedTuple):
    """Stamps are in nanoseconds."""

    attempt: Attempt
    first_view_stamp: int
    stamp: int


class Pose(NamedTuple):
    """The quaternion is x, y, z, w."""

    position: tuple[float, ...]
    quaternion: tuple[float, ...]


def first_view_in_camera(found: Map) -> Pose:
    turn = cv2.Rodrigues(np.asarray(found.rotation, np.float64))[0].ravel()
    half = float(np.linalg.norm(turn)) / 2
    axis = turn * np.sinc(half / math.pi) / 2
    return Pose(tuple(found.translation.tolist()), (*axis.tolist(), math.cos(half)))


def camera_in_first_view(found: Map) -> Pose:
    x, y, z, w = first_view_in_camera(found).quaternion
    return Pose(tuple((-found.rotation.T @ found.translation).tolist()), (-x, -y, -z, w))


class StreamInitializer:
    """Starts again whenever the calibration changes."""

    def __init__(self, settings: InitializerSettings) -> None:
        self._settings = settings
        self._camera = Camera.pinhole(640, 480, 500)
        self._initializer = MapInitializer(self._camera, settings)
        self._initializer.warm_up()
        self.executor = self._initializer.executor
        self.reset()

    def reset(self) -> None:
        self._initializer.reset()
        self._added = 0
        self._stamps: dict[int, int] = {}

    def add(
        self, frame: Image, camera: Camera, stamp: int, clock: StageClock | None = None
    ) -> StampedAttempt:
        if camera != self._camera:
            self._camera, self._initializer = camera, MapInitializer(camera, self._settings)
            self.reset()
        attempt = self._initializer.add(frame, clock)
        first_view = {**self._stamps, self._added: stamp}[attempt.reference_index]
        # The next attempt's first view is this one's, or this frame.
        self._stamps = {attempt.reference_index: first_view, self._added: stamp}
        self._added += 1
        return StampedAttempt(attempt, first_view, stamp)
