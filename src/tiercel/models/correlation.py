"""Depth-wise correlation on the CPU: each channel of a kernel slides over the same of a map."""

from typing import Any

import numpy as np

from tiercel.executors.compile import kernel as compiled
from tiercel.executors.compile import rule
from tiercel.executors.lanes import Offset, filled, load, store
from tiercel.executors.simd import LANES, span
from tiercel.models.model import Array


def correlate(features: Array, kernel: Array) -> Array:
    """Both are (side, side, channels). The result is float32, unscaled and unpadded."""
    side, size, channels = len(features), len(kernel), features.shape[-1]
    if features.shape != (side, side, channels) or kernel.shape != (size, size, channels):
        raise ValueError(f"cannot correlate {features.shape} with {kernel.shape}")
    result = np.empty((side - size + 1, side - size + 1, channels), np.float32)
    features, kernel = (np.ascontiguousarray(each, np.float32) for each in (features, kernel))
    _correlate(features.ravel(), kernel.ravel(), result.ravel(), side, size, channels)
    return result


@compiled
def _correlate(
    features: Array, kernel: Array, result: Array, side: int, size: int, channels: int
) -> None:
    whole = channels - channels % LANES
    for row in range(side - size + 1):
        for channel in range(0, whole, LANES):
            _row((features, kernel, result), span(channel), row, side, size, channels)
        for channel in range(whole, channels):
            _row((features, kernel, result), channel, row, side, size, channels)


@rule
def _row(arrays: Any, channel: Offset, row: int, side: int, size: int, channels: int) -> None:
    """Four columns at a time, in a window of registers, so that each value is loaded once."""
    features, kernel, result = arrays
    count, last = side - size + 1, (side - 1) * channels
    for column in range(0, count, 4):
        a = b = c = d = filled(load(kernel, channel), 0.0)
        for y in range(size):
            line, at = channel + (row + y) * side * channels, column * channels
            first = load(features, line + at)
            second = load(features, line + min(at + channels, last))
            third = load(features, line + min(at + 2 * channels, last))
            for x in range(size):
                fourth = load(features, line + min(at + (x + 3) * channels, last))
                weight = load(kernel, channel + (y * size + x) * channels)
                a, b = a + weight * first, b + weight * second
                c, d = c + weight * third, d + weight * fourth
                first, second, third = second, third, fourth
        sums = a, b, c, d
        for index in range(min(4, count - column)):
            store(result, channel + (row * count + column + index) * channels, sums[index])
