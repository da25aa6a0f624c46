"""The map initializer as its users see it."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from tiercel.errors import SettingError
from tiercel.executors.choice import choose_executor
from tiercel.frames.calibration import Camera
from tiercel.image import Image, check_size, frame_view
from tiercel.initialization.attempt import Attempt, Map, Reason
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.features import FeatureFinder, Features
from tiercel.initialization.motion import find_motion
from tiercel.initialization.reference import Reference
from tiercel.initialization.rules import Floats
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.steps import Steps
from tiercel.initialization.verdict import Verdict, judge, judge_stillness
from tiercel.initialization.working_view import WorkingView
from tiercel.realtime.clock import StageClock

_EXECUTORS: dict[str, Callable[[], Steps]] = {"cpu": CpuSteps}
_LEAST_AHEAD = 0.1  # the cosine of 84 degrees: Normalize works on the plane z = 1


class MapInitializer:
    """Finds a first pose and points. Keyword arguments are the fields of `InitializerSettings`."""

    def __init__(
        self, camera: Camera, settings: InitializerSettings | None = None, **changes: Any
    ) -> None:
        if not isinstance(camera, Camera):
            kind = type(camera).__name__
            raise SettingError(f"the camera must be a Camera, such as from_yaml gives, not {kind}")
        self.camera = camera.checked()
        self.settings = (settings or InitializerSettings()).changed(**changes)
        self.executor = choose_executor(
            self.settings.executor, tuple(_EXECUTORS), "map initialisation"
        )
        self._steps = _EXECUTORS[self.executor]()
        self._sized: tuple[WorkingView, FeatureFinder] | None = None
        self._reference: Reference | None = None
        self._added = 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, not on a first frame. The reference is untouched."""
        spare = MapInitializer(Camera.pinhole(256, 192, 200), executor=self.executor)
        blots = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)
        frame = np.asarray(cv2.resize(blots, (256, 192)), np.uint8)
        spare.add(frame)
        spare.add(np.vstack([np.roll(frame[:96], 4, axis=1), np.roll(frame[96:], 9, axis=1)]))
        if self.camera.width and self.camera.height:
            self._for_size(self.camera.width, self.camera.height)

    def reset(self) -> None:
        """Forget the reference, and count frames from 0 again."""
        self._reference, self._added = None, 0

    def add(self, frame: Image, clock: StageClock | None = None) -> Attempt:
        """Try the next frame against the reference. `clock` gets features, match, pose, check.

        A frame that gives a map, or has too few matches, becomes the reference.
        """
        frame, clock = frame_view(frame), clock or StageClock()
        view, finder = self._for_size(frame.shape[1], frame.shape[0])
        features = finder.find(view.grey(frame))
        clock.lap("features")
        index, count, needed = self._added, len(features.angles), self.settings.min_matches
        self._added += 1
        reference = self._reference
        pixels, found = np.empty((0, 2, 2), np.float32), None
        if count < needed:
            text = f"{count} features, and {needed} are needed; show more texture, lit and in focus"
            verdict = Verdict(Reason.FEW_FEATURES, text, np.empty(0, np.bool_))
        elif reference is None:
            text = f"the first view has {count} features; move the camera sideways"
            verdict = Verdict(Reason.FIRST_FRAME, text, np.empty(0, np.bool_))
        else:
            pixels, rays = self._match(reference, features, view)
            clock.lap("match")
            verdict, found = self._solve(reference, pixels, rays, view, clock)
        if verdict.reason in (Reason.FIRST_FRAME, Reason.FEW_MATCHES, Reason.INITIALIZED):
            self._reference = Reference(index, features, needed)
        return Attempt(
            found,
            verdict.reason,
            verdict.explanation,
            count,
            verdict.parallax,
            reference.index if reference else index,
            view.frame_pixels(pixels),
            verdict.inliers,
        )

    def _for_size(self, width: int, height: int) -> tuple[WorkingView, FeatureFinder]:
        """A calibration with no size takes that of the frames."""
        if self._sized is None or self._sized[0].frame_size != (width, height):
            check_size(width, height)
            self.camera.check_size(width, height)
            settings = self.settings
            view = WorkingView(self.camera, width, height, settings.max_megapixels)
            finder = FeatureFinder(
                view.width, view.height, settings.features, settings.corner_threshold
            )
            self._sized, self._reference = (view, finder), None
        return self._sized

    def _match(
        self, reference: Reference, features: Features, view: WorkingView
    ) -> tuple[Floats, Floats]:
        pixels = reference.match(features, self._steps, self.settings.search_radius)
        rays = view.rays(pixels)
        ahead = np.minimum(rays[:, 0, 2], rays[:, 1, 2]) > _LEAST_AHEAD
        return (pixels, rays) if ahead.all() else (pixels[ahead], rays[ahead])

    def _solve(
        self,
        reference: Reference,
        pixels: Floats,
        rays: Floats,
        view: WorkingView,
        clock: StageClock,
    ) -> tuple[Verdict, Map | None]:
        if len(pixels) < reference.needed:
            text = (
                f"{len(pixels)} matches, and {reference.needed} are needed, so this frame is the "
                "new reference; move more slowly, and turn less"
            )
            return Verdict(Reason.FEW_MATCHES, text, np.zeros(len(pixels), np.bool_)), None
        if still := judge_stillness(pixels):
            clock.lap("check")
            return still, None
        motion = find_motion(rays, view.focal, self.settings, self._steps)
        clock.lap("pose")
        verdict, found = judge(motion, pixels, self.settings), None
        if motion and verdict.points is not None:
            depth = float(np.median(verdict.points[:, 2]))
            found = Map(
                reference.index,
                motion.rotation,
                motion.direction / depth,
                verdict.points.astype(np.float64) / depth,
                view.frame_pixels(pixels[verdict.mapped]),
                "homography" if motion.planar else "fundamental",
            )
        clock.lap("check")
        return verdict, found
