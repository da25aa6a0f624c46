"""Unit rays from image points that have had the focal length and centre taken out."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}

# OpenCV's default of 5 steps leaves errors of several pixels in the corners of a wide lens.
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-7)
_ANGLES = np.linspace(0, np.pi, 4096)


def pinhole_rays(points: Floats) -> Floats:
    rays = np.column_stack([points, np.ones(len(points))])
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))


def radial_tangential_rays(points: Floats, d: Sequence[float]) -> Floats:
    iterate: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # one in OpenCV 5
    same = np.eye(3)
    ideal = iterate(points[:, None], same, np.array(d), R=same, P=same, criteria=_UNTIL_EXACT)
    return pinhole_rays(ideal.reshape(-1, 2))


def fisheye_rays(points: Floats, d: Sequence[float]) -> Floats:
    """OpenCV's own inverse stops at 90 degrees from the axis, and real lenses see further."""
    radii = _ANGLES * np.polyval([*reversed(d), 1], _ANGLES**2)
    rising = np.append(np.diff(radii) > 0, False).argmin() + 1
    radius = np.hypot(*points.T)
    angle = np.interp(radius, radii[:rising], _ANGLES[:rising])
    sideways = np.sin(angle) / np.maximum(radius, 1e-12)
    return np.column_stack([points * sideways[:, None], np.cos(angle)])
