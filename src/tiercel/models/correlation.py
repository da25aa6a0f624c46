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
    flat = (np.ascontiguousarray(each, np.float32).ravel() for each in (features, kernel))
    _correlate(*flat, result.ravel(), side, size, channels)  # type: ignore[call-arg]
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
    """Four columns at a time, whose sums do not wait for one another. The last may repeat."""
    features, kernel, result = arrays
    count = side - size + 1
    for column in range(0, count, 4):
        second = min(1, count - 1 - column) * channels
        third = min(2, count - 1 - column) * channels
        fourth = min(3, count - 1 - column) * channels
        a = b = c = d = filled(load(kernel, channel), 0.0)
        for y in range(size):
            for x in range(size):
                weight = load(kernel, channel + (y * size + x) * channels)
                at = channel + ((row + y) * side + column + x) * channels
                a += weight * load(features, at)
                b += weight * load(features, at + second)
                c += weight * load(features, at + third)
                d += weight * load(features, at + fourth)
        at = channel + (row * count + column) * channels
        store(result, at, a)
        store(result, at + second, b)
        store(result, at + third, c)
        store(result, at + fourth, d)
