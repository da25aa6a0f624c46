"""Masks and boxes that can be used as they are, from the mixture model's raw verdicts."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiercel.box import Box
from tiercel.errors import FrameError
from tiercel.foreground.backdrop import Backdrop
from tiercel.foreground.blobs import BlobFinder, Blobs
from tiercel.foreground.ignore_region import IgnoreRegion
from tiercel.foreground.mixture import GaussianMixture
from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.scene_watch import SceneWatch, Verdict
from tiercel.foreground.settings import MixtureSettings, SegmenterSettings
from tiercel.foreground.working_size import WorkingSize
from tiercel.image import Image, as_frame
from tiercel.realtime.clock import StageClock

# Lower than MOG2's, so that busy ground does not learn its traffic as a second background.
_BACKGROUND_RATIO = 0.8


@dataclass(frozen=True)
class Segmentation:
    """One frame's result. `mask` (0 or 255) and `boxes` (largest first) are empty unless stable."""

    mask: Image
    boxes: tuple[Box, ...]
    state: SceneState
    reason: str


class ForegroundSegmenter:
    """Moving objects before a fixed camera. Keywords are the fields of `SegmenterSettings`.

    A frame of another size, or a change between colour and grey, restarts it.
    """

    def __init__(self, settings: SegmenterSettings | None = None, **changes: Any) -> None:
        self.settings = (settings or SegmenterSettings()).changed(**changes)
        self._ignored = IgnoreRegion(self.settings)
        self._mixture = GaussianMixture(_mixture_settings(self.settings))
        self._stream: _Stream | None = None

    @property
    def executor(self) -> str:
        return self._mixture.executor

    def configure(self, **changes: Any) -> None:
        """Change settings. What was learned stays, unless executor, precision or downscale do."""
        settings, ignored = self.settings.changed(**changes), self._ignored
        if changes.keys() & {"ignore_mask", "ignore_boxes"}:  # naming the file again rereads it
            ignored = IgnoreRegion(settings)
        before = self.executor, self._mixture.precision, self.settings.downscale
        self._mixture.configure(**dataclasses.asdict(_mixture_settings(settings)))
        self.settings, self._ignored = settings, ignored
        if before != (self.executor, self._mixture.precision, settings.downscale):
            self.reset()
        elif self._stream:
            self._stream.size.ignore(ignored)

    def reset(self) -> None:
        """Forget the scene; the next frame starts a new one."""
        self._stream = None

    def background(self) -> Image:
        """The scene without its objects, in the frames' own size and format."""
        if self._stream is None:
            raise FrameError("there is no background before the first frame")
        return self._stream.size.enlarged(self._stream.backdrop.image())

    def warm_up(self) -> None:
        """Compile every path, so that no frame waits for it, and then reset."""
        # An accelerator's kernels were compiled when it was checked; all the rest is the CPU's.
        rehearsal = ForegroundSegmenter(executor="cpu", precision=self._mixture.precision)
        for grey in _rehearsal_frames():
            rehearsal.apply(grey)
        for grey in _rehearsal_frames():
            rehearsal.apply(np.dstack([grey] * 3))
        rehearsal.background()
        self.reset()

    def apply(self, frame: Image, clock: StageClock | None = None) -> Segmentation:
        """Learn from `frame` and find its objects. Each stage ends with a lap of `clock`."""
        clock, frame, settings = clock or StageClock(), as_frame(frame), self.settings
        if self._stream is None or frame.shape != self._stream.shape:
            self._stream = None  # free the old buffers first
            self._stream = _Stream(frame, settings.downscale, self._ignored)
        stream = self._stream
        frame = stream.size.reduced(frame)
        verdict = stream.watch.observe(frame, settings)
        clock.lap("scene")

        if verdict.restart:
            self._mixture.reset()
            stream.backdrop.restart(frame)
        usable = verdict.state in (SceneState.STABLE, SceneState.LEARNING)
        moving = self._mixture.apply(frame) if usable else None
        clock.lap("mixture")

        blobs = None if moving is None else stream.find_blobs(frame, moving, verdict, settings)
        clock.lap("clean")

        if blobs is not None and verdict.state is SceneState.STABLE:
            mask, boxes = stream.size.mask(blobs), stream.size.boxes(blobs)
        else:
            mask, boxes = np.zeros(stream.shape[:2], np.uint8), ()
        clock.lap("boxes")
        return Segmentation(mask, boxes, verdict.state, verdict.reason)


class _Stream:
    """All that belongs to one shape of frame, apart from the mixture."""

    def __init__(self, frame: Image, downscale: int, ignored: IgnoreRegion) -> None:
        self.shape = frame.shape
        self.size = WorkingSize(frame.shape, downscale, ignored)
        reduced = self.size.reduced(frame)
        self.watch = SceneWatch(reduced.shape)
        self.backdrop = Backdrop(reduced)
        self._finder = BlobFinder(*reduced.shape[:2])

    def find_blobs(
        self, frame: Image, moving: Image, verdict: Verdict, settings: SegmenterSettings
    ) -> Blobs:
        backdrop, rate = self.backdrop, settings.learning_rate
        backdrop.expose(verdict.gain)
        darkest_shadow = settings.shadow_threshold if settings.detect_shadows else 1.0
        evidence = backdrop.weigh(frame, moving, darkest_shadow, verdict.slack)
        self.size.clear_ignored(evidence)
        blobs = self._finder.find(evidence, math.ceil(settings.min_area / self.size.downscale**2))
        if verdict.doubtful_area:
            backdrop.drop_newcomers(blobs, verdict.doubtful_area)
        if rate:
            backdrop.drop_ghosts(frame, blobs)
        backdrop.hold(blobs)
        if rate:
            backdrop.learn(frame, moving, 1 / rate if rate > 0 else float(settings.history))
        return blobs


def _rehearsal_frames() -> list[Image]:
    """A still view, then a slight shift and an object: between them they reach every kernel."""
    rows, columns = np.mgrid[:96, :128]
    frames = [
        np.asarray(128 + 60 * np.sin(rows / 5) + 60 * np.sin((columns + shift) / 5), np.uint8)
        for shift in (0, 0, 0, 0, 0, 0.5)
    ]
    frames[-1][40:60, 40:60] = 0
    return frames


def _mixture_settings(settings: SegmenterSettings) -> MixtureSettings:
    """Shadows are left to the backdrop, which also knows what lies behind a slow object."""
    own = {"detect_shadows": False, "background_ratio": _BACKGROUND_RATIO}
    return MixtureSettings.pick(dataclasses.asdict(settings) | own)
