"""The map initializer as its users see it."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from tiercel.errors import SettingError
from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.choice import KV260_EXECUTORS, choose_executor, setting_for
from tiercel.executors.kv260.board import open_board
from tiercel.frames.calibration import Camera
from tiercel.image import Image, check_size, frame_view
from tiercel.initialization.attempt import Attempt, Map, Reason
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.features import FeatureFinder, Features
from tiercel.initialization.motion import find_motion
from tiercel.initialization.reference import Reference
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.steps import Steps
from tiercel.initialization.trial import TOLERANCES, Trial
from tiercel.initialization.verdict import Judge
from tiercel.initialization.working_view import WorkingView
from tiercel.realtime.clock import StageClock

_ALGORITHM = "map initialisation"
_LEAST_AHEAD = 0.1  # the cosine of 84 degrees: Normalize works on the plane z = 1


def _cuda_steps() -> Steps:
    from tiercel.initialization.cuda import CudaSteps

    return CudaSteps()


def _kv260_steps(executor: str) -> Steps:
    from tiercel.initialization.kv260 import Kv260Steps

    return Kv260Steps(open_board(executor))


_EXECUTORS: dict[str, Callable[[], Steps]] = {
    "cuda": _cuda_steps,
    **{name: functools.partial(_kv260_steps, name) for name in KV260_EXECUTORS},
    "cpu": CpuSteps,
}


def open_steps(executor: str) -> Steps:
    return _EXECUTORS[setting_for(executor)]()


@functools.cache
def _verify(executor: str) -> None:
    check_against_cpu(
        _ALGORITHM, executor, lambda name: Trial(75, 2).run(open_steps(name)), TOLERANCES
    )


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
            self.settings.executor, tuple(_EXECUTORS), _ALGORITHM, prepare=_verify
        )
        self._steps = open_steps(self.executor)
        self._sized: tuple[WorkingView, FeatureFinder] | None = None
        self._reference: Reference | None = None
        self._added = 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, not on a first frame. The reference is untouched."""
        # An accelerator's kernels were compiled when it was checked; all the rest is the CPU's.
        spare = MapInitializer(Camera.pinhole(256, 192, 200), executor="cpu")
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

        A frame that gives a map, or has too few matches or inliers, becomes the reference.
        """
        frame, clock = frame_view(frame), clock or StageClock()
        view, finder = self._for_size(frame.shape[1], frame.shape[0])
        features = finder.find(view.grey(frame))
        index, count, needed = self._added, len(features.angles), self.settings.min_matches
        self._added += 1
        reference = self._reference
        if reference is None and count >= needed:
            self._reference = Reference(index, features)
        clock.lap("features")
        if count < needed:
            text = f"{count} features, and {needed} are needed; show more texture, lit and in focus"
            first_view = reference.index if reference else index
            return Attempt(None, Reason.FEW_FEATURES, text, count, first_view)
        if reference is None:
            text = f"the first view has {count} features; move the camera sideways"
            return Attempt(None, Reason.FIRST_FRAME, text, count, index)
        attempt, exhausted = self._attempt(reference, features, view, clock)
        if exhausted or attempt.reason in (Reason.FEW_INLIERS, Reason.INITIALIZED):
            self._reference = Reference(index, features)
        clock.lap("check")
        return attempt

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

    def _attempt(
        self, reference: Reference, features: Features, view: WorkingView, clock: StageClock
    ) -> tuple[Attempt, bool]:
        """Also whether the reference's matches have run out."""
        pixels = reference.match(features, self._steps, self.settings.search_radius)
        rays = view.rays(pixels)
        if not (ahead := np.minimum(rays[:, 0, 2], rays[:, 1, 2]) > _LEAST_AHEAD).all():
            pixels, rays = pixels[ahead], rays[ahead]
        judge = Judge(pixels, reference.coverage, self.settings)
        verdict, motion = judge.before_motion(), None
        clock.lap("match")
        if verdict is None:
            motion = find_motion(rays, judge.votes, view.focal, self.settings, self._steps)
            clock.lap("pose")
            verdict = judge.of_motion(motion)
        pixels, found = view.frame_pixels(pixels), None
        if motion and verdict.points is not None:
            points = verdict.points.astype(np.float64)
            depth = float(np.median(points[:, 2]))
            pose = motion.rotation, motion.direction / depth
            model = "homography" if motion.planar else "fundamental"
            found = Map(reference.index, *pose, points / depth, pixels[verdict.mapped], model)
        figures = len(features.angles), reference.index, verdict.parallax, pixels, verdict.inliers
        return Attempt(found, verdict.reason, verdict.explanation, *figures), judge.exhausted
