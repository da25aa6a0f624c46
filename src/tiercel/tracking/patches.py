"""The square patches that a Siamese network sees, padded with one colour beyond the frame."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.executors.compile import kernel
from tiercel.executors.kv260.cores import CROP_PLACE_BITS, CROP_WEIGHT_BITS
from tiercel.image import Image
from tiercel.tracking.crop import Pixels

Taps = NDArray[np.uint32]

# Places and weights are the crop core's, so that every executor cuts the same patch.
WEIGHT_BITS = CROP_WEIGHT_BITS  # of a weight along one axis
_SPARE_BITS = CROP_PLACE_BITS - WEIGHT_BITS
_ONE = 1 << WEIGHT_BITS
_FILL_SAMPLES = 128  # along the frame's longer side


def context_side(width: float, height: float) -> float:
    """The side of the square round a target that becomes its template."""
    margin = (width + height) / 2
    return math.sqrt((width + margin) * (height + margin))


def mean_colour(frame: Image) -> Image:
    """Blue, green and red, from a grid of pixels so that the cost is bounded."""
    step = -(-max(frame.shape[:2]) // _FILL_SAMPLES)
    return np.full(3, frame[::step, ::step].mean(axis=(0, 1)), np.uint8)


def greyed(patch: Image) -> Image:
    """Still with three channels."""
    grey = cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY)
    return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), np.uint8)


def cut_patch(frame: Image, box: Box, template_size: int, size: int, fill: Image) -> Image:
    """`size` BGR pixels square round `box`, at the scale where its context is `template_size`."""
    return resample(
        Pixels.of(frame), box.center, context_side(*box[2:]) / template_size, size, fill
    )


def resample(
    pixels: Pixels, center: tuple[float, float], spacing: float, size: int, fill: Image
) -> Image:
    """Bilinear samples, `spacing` frame pixels apart. The work depends on `size` alone."""
    first, height, width, row_step, column_step, channel_step = pixels.geometry
    rows = taps(center[1], spacing, size, height, row_step)
    columns = taps(center[0], spacing, size, width, column_step)
    patch = np.empty((size, size, 3), np.uint8)
    _blend(pixels.data, first, channel_step, *rows, *columns, fill, patch)
    return patch


def sample_line(middle: float, spacing: float, size: int) -> tuple[int, int]:
    """In fixed point: the first sample's place, raised so that weights round, and the gap."""
    first, unit = middle - 0.5 - spacing * (size - 1) / 2, 1 << CROP_PLACE_BITS
    return round((first + 0.5 / _ONE) * unit), round(spacing * unit)


def taps(
    middle: float, spacing: float, size: int, length: int, step: int
) -> tuple[NDArray[np.int64], Taps]:
    """For each sample along one axis, two byte offsets and their weights: 0 beyond the frame."""
    first, gap = sample_line(middle, spacing, size)
    before, fraction = np.divmod((first + gap * np.arange(size)) >> _SPARE_BITS, _ONE)
    indices = np.column_stack([before, before + 1])
    weights = np.column_stack([_ONE - fraction, fraction]) * ((indices >= 0) & (indices < length))
    # Wrapped, not clamped: padding then reads as much memory as the frame does, in as long.
    return indices % length * step, weights.astype(np.uint32)


@kernel
def _blend(
    data: Image,
    first: int,
    channel_step: int,
    rows: NDArray[np.int64],
    downs: Taps,
    columns: NDArray[np.int64],
    acrosses: Taps,
    fill: Image,
    patch: Image,
) -> None:
    for y in range(patch.shape[0]):
        upper, lower = first + rows[y, 0], first + rows[y, 1]
        above, below = np.int64(downs[y, 0]), np.int64(downs[y, 1])
        for x in range(patch.shape[1]):
            left, right = np.int64(acrosses[x, 0]), np.int64(acrosses[x, 1])
            outside = _ONE * _ONE - (above + below) * (left + right)
            for channel in range(3):
                near = columns[x, 0] + channel * channel_step
                far = columns[x, 1] + channel * channel_step
                top = left * data[np.uint64(upper + near)] + right * data[np.uint64(upper + far)]
                bottom = left * data[np.uint64(lower + near)] + right * data[np.uint64(lower + far)]
                total = above * top + below * bottom + outside * fill[channel]
                patch[y, x, channel] = (total + _ONE * _ONE // 2) >> 2 * WEIGHT_BITS
