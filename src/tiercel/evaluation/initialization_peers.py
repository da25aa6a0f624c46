"""The usual way to initialise with OpenCV, and the same with PoseLib's estimator."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from tiercel.evaluation.initialization_accuracy import Floats, Pose
from tiercel.frames.calibration import Camera
from tiercel.image import Image

# From matches (N, 2, 3) as unit rays, and the focal length: a pose, and which matches fit it.
Estimator = Callable[[Floats, float], tuple[Pose, Any] | None]

_FEATURES, _RATIO = 2000, 0.8
_THRESHOLD = 1.0  # pixels
_MIN_MATCHES, _MIN_PARALLAX = 50, 1.0


def missing_peers() -> list[str]:
    return [] if importlib.util.find_spec("poselib") else ["PoseLib"]


def estimators() -> dict[str, Estimator]:
    """Those that are installed."""
    found: dict[str, Estimator] = {"OpenCV": _magsac}
    if not missing_peers():
        found["PoseLib"] = _poselib
        # Its default of 1000 is meant for offline work.
        found["PoseLib, 100 samples or more"] = functools.partial(_poselib, min_iterations=100)
    return found


class OrbMatcher:
    """OpenCV's ORB with a ratio test, against the first frame."""

    def __init__(self) -> None:
        self._orb = cv2.ORB.create(_FEATURES)
        self._matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
        self._first: tuple[Any, Any] | None = None

    def add(self, frame: Image) -> Floats:
        """(N, 2, 2): x and y in the first frame and in this one."""
        corners, descriptors = self._orb.detectAndCompute(frame, None)  # type: ignore[call-overload]
        places = np.reshape(cv2.KeyPoint.convert(corners), (-1, 2))
        if self._first is None:
            self._first = places, descriptors
        elif len(places) > 1 and len(self._first[0]):
            nearest = self._matcher.knnMatch(self._first[1], descriptors, k=2)
            kept = [
                (a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < _RATIO * b.distance
            ]
            own, other = np.array(kept, int).reshape(-1, 2).T
            return np.array([self._first[0][own], places[other]], np.float64).swapaxes(0, 1)
        return np.empty((0, 2, 2))


class PeerContender:
    """Takes the first pose whose median inlier has a degree of parallax."""

    def __init__(self, camera: Camera, estimator: Estimator) -> None:
        self._camera, self._estimator = camera, estimator
        self._matcher = OrbMatcher()

    def reset(self) -> None:
        self._matcher = OrbMatcher()

    def add(self, frame: Image) -> tuple[int, Pose] | None:
        pixels = self._matcher.add(frame)
        if len(pixels) < _MIN_MATCHES:
            return None
        rays = self._camera.bearings(pixels).reshape(-1, 2, 3)
        found = self._estimator(rays, self._camera.focal)
        if found is None or not found[1].any():
            return None
        pose, inliers = found
        cosines = np.sum(rays[inliers, 0] @ pose.rotation.T * rays[inliers, 1], axis=1)
        return (0, pose) if np.median(cosines) <= np.cos(np.radians(_MIN_PARALLAX)) else None


def _ideal_pixels(rays: Floats, focal: float) -> Floats:
    """(2, N, 2), in a pinhole camera whose centre is at 0."""
    return np.ascontiguousarray((rays[..., :2] / rays[..., 2:] * focal).swapaxes(0, 1))


def _magsac(rays: Floats, focal: float) -> tuple[Pose, Any] | None:
    (first, second), matrix = _ideal_pixels(rays, focal), np.diag([focal, focal, 1.0])
    essential, fit = cv2.findEssentialMat(first, second, matrix, cv2.USAC_MAGSAC, 0.999, _THRESHOLD)
    if essential is None:
        return None
    _, rotation, translation, _ = cv2.recoverPose(
        essential[:3], first, second, matrix, mask=fit.copy()
    )
    return Pose(
        np.asarray(rotation, float), np.asarray(translation, float).ravel()
    ), fit.ravel() > 0


def _poselib(rays: Floats, focal: float, **options: int) -> tuple[Pose, Any]:
    import poselib

    camera = {"model": "SIMPLE_PINHOLE", "width": 0, "height": 0, "params": [focal, 0, 0]}
    pose, report = poselib.estimate_relative_pose(
        *_ideal_pixels(rays, focal), camera, camera, {"max_epipolar_error": _THRESHOLD, **options}
    )
    return Pose(pose.R, pose.t), np.array(report["inliers"], bool)
