"""Masks and boxes that can be used as they are, from the mixture model's raw verdicts."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.foreground.ignore_region import IgnoreRegion
from tiercel.foreground.mixture import GaussianMixture
from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.settings import MixtureSettings, SegmenterSettings
from tiercel.image import Image, as_frame
from tiercel.realtime.clock import StageClock

MAX_BOXES = 64
_LEARNING_FRAMES = 5


@dataclass(frozen=True)
class Segmentation:
    """One frame's result. `mask` (0 or 255) and `boxes` (largest first) are empty unless stable."""

    mask: Image
    boxes: tuple[Box, ...]
    state: SceneState
    reason: str


class ForegroundSegmenter:
    """Moving objects before a fixed camera. Keywords are the fields of `SegmenterSettings`."""

    def __init__(self, settings: SegmenterSettings | None = None, **changes: Any) -> None:
        self.settings = (settings or SegmenterSettings()).changed(**changes)
        self._ignored = IgnoreRegion(self.settings)
        self._mixture = GaussianMixture(MixtureSettings.pick(dataclasses.asdict(self.settings)))
        self.reset()

    @property
    def executor(self) -> str:
        return self._mixture.executor

    def configure(self, **changes: Any) -> None:
        settings = self.settings.changed(**changes)
        ignored = IgnoreRegion(settings)
        mixture = MixtureSettings.pick(dataclasses.asdict(settings))
        self._mixture.configure(**dataclasses.asdict(mixture))
        self.settings, self._ignored = settings, ignored

    def reset(self) -> None:
        self._mixture.reset()
        self._shape: tuple[int, ...] = ()
        self._frames = 0

    def background(self) -> Image:
        return self._mixture.background()

    def warm_up(self) -> None:
        for shape in ((48, 64), (48, 64, 3)):
            self.apply(np.zeros(shape, np.uint8))
            self.background()
        self.reset()

    def apply(self, frame: Image, clock: StageClock | None = None) -> Segmentation:
        clock = clock or StageClock()
        frame = as_frame(frame)
        if frame.shape != self._shape:
            self._shape, self._frames = frame.shape, 0
        self._frames += 1
        raw = self._mixture.apply(frame)
        clock.lap("mixture")
        learning = self._frames <= _LEARNING_FRAMES
        clock.lap("scene")
        found = cv2.medianBlur(np.asarray(raw == 255, np.uint8) * np.uint8(255), 5)
        mask = np.asarray(found & self._ignored.watched(*raw.shape), np.uint8)
        clock.lap("clean")
        stats = cv2.connectedComponentsWithStats(mask)[2][1:].tolist()
        blobs = sorted(stats, key=lambda blob: -blob[4])[:MAX_BOXES]
        boxes = [Box(*map(float, blob[:4])) for blob in blobs if blob[4] >= self.settings.min_area]
        clock.lap("boxes")
        if learning:
            return Segmentation(np.zeros_like(mask), (), SceneState.LEARNING, "learning the scene")
        return Segmentation(mask, tuple(boxes), SceneState.STABLE, "")
