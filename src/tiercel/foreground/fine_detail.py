"""Whether a frame's small corners are still where they were.

Traffic that fills the picture changes every patch of a thumbnail, as a moving camera does. Unlike
a moving camera, it leaves the ground between the vehicles exactly in place.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from tiercel.foreground.thumbnail import Floats
from tiercel.image import Image

_REGIONS = 3  # a side; most must agree, so that a caption on the picture decides nothing
_SAMPLES = 18  # along a region's side
_SIDE, _SPACING = 4, 2  # of a sample's window: pixels read, and the step between them
_CORNER = 4.0**2 * (_SIDE - 1) ** 2  # least sum of squared gradients in the weaker direction
_MISMATCH = 0.25
_FEWEST_CORNERS, _SHARE_IN_PLACE = 4, 0.2


class FineDetail:
    """Small windows of a frame's grey or green channel, on a regular grid."""

    def __init__(self, frame: Image) -> None:
        rows, columns = (_grid(side) for side in frame.shape[:2])
        lines = frame.take(rows, axis=0).reshape(len(rows), -1)
        self._windows = lines.take(columns * 3 + 1 if frame.ndim == 3 else columns, axis=1)

    def is_in_place(self, other: "FineDetail") -> bool:
        corners = self._corners & other._corners
        difference = self._gradients - other._gradients
        mismatch = np.einsum("dijrc,dijrc->rc", difference, difference)
        same = corners & (mismatch < _MISMATCH * np.trace(self._moments + other._moments))
        by_region = (2, _REGIONS, _SAMPLES, _REGIONS, _SAMPLES)
        found, kept = np.reshape([corners, same], by_region).sum(axis=(2, 4))
        agree = (found >= _FEWEST_CORNERS) & (kept > _SHARE_IN_PLACE * found)
        return bool(agree.mean() > 0.5)

    @functools.cached_property
    def _corners(self) -> NDArray[np.bool_]:
        (xx, xy), (_, yy) = self._moments
        return np.asarray(xx * yy - xy * xy > _CORNER * (xx + yy))

    @functools.cached_property
    def _moments(self) -> Floats:
        """Each window's 2x2 sums of products of gradients."""
        return np.asarray(np.einsum("aijrc,bijrc->abrc", self._gradients, self._gradients))

    @functools.cached_property
    def _gradients(self) -> Floats:
        """Indexed by direction, row and column in the window, then row and column of the grid."""
        grid = _REGIONS * _SAMPLES
        windows = self._windows.reshape(_SIDE, grid, _SIDE, grid).transpose(0, 2, 1, 3)
        levels = np.ascontiguousarray(windows, np.float32)
        return np.asarray([levels[:-1, 1:], levels[1:, :-1]] - levels[:-1, :-1], np.float32)


@functools.lru_cache(maxsize=8)
def _grid(side: int) -> NDArray[np.intp]:
    starts = np.linspace(0, max(side - _SIDE * _SPACING, 0), _REGIONS * _SAMPLES).astype(np.intp)
    return np.minimum(np.add.outer(np.arange(_SIDE) * _SPACING, starts), side - 1).ravel()
