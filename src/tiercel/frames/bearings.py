"""Directions in the camera's optical frame from pixels."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiercel.errors import SettingError
from tiercel.frames.calibration import COEFFICIENTS, Calibration

# OpenCV's default of 5 steps leaves errors of several pixels in the corners of a wide lens.
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4)


def bearings(
    calibration: Calibration, pixels: ArrayLike, *, rectified: bool
) -> NDArray[np.float64]:
    """Unit vectors (x right, y down, z forward) through pixels whose centres are whole numbers."""
    matrix = (
        np.reshape(calibration.p, (3, 4))[:, :3] if rectified else np.reshape(calibration.k, (3, 3))
    )
    distortion = np.array(() if rectified else calibration.d, np.float64)
    if not (np.isfinite([*matrix.flat, *distortion]).all() and min(matrix[0, 0], matrix[1, 1]) > 0):
        raise SettingError("the camera is uncalibrated: its focal length is not positive")
    model, points = calibration.distortion_model, np.array(pixels, np.float64).reshape(-1, 1, 2)
    # A fisheye with no coefficients is still a fisheye.
    if distortion.any() or (model == "equidistant" and len(distortion)):
        if len(distortion) not in COEFFICIENTS.get(model, ()):
            raise SettingError(
                f"the distortion model {model!r} with {len(distortion)} coefficients is unknown: "
                f"use one of {', '.join(COEFFICIENTS)}"
            )
        points = _undistorted(points, np.ascontiguousarray(matrix), distortion, model)
    else:
        points = (points - matrix[:2, 2]) / matrix.diagonal()[:2]
    rays = np.column_stack([points.reshape(-1, 2), np.ones(len(points))])
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))


def _undistorted(
    points: NDArray[np.float64], matrix: NDArray[np.float64], d: NDArray[np.float64], model: str
) -> NDArray[np.float64]:
    if model == "equidistant":
        return np.asarray(cv2.fisheye.undistortPoints(points, matrix, d), np.float64)
    # OpenCV 5 merged the two.
    iterate: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
    return np.asarray(iterate(points, matrix, d, R=np.eye(3), P=np.eye(3), criteria=_UNTIL_EXACT))
