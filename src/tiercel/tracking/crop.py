"""Resample patches from a frame of any strides, reading only the pixels under them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, any_lane, load, store, where
from tiercel.executors.simd import LANES, span
from tiercel.image import Image
from tiercel.tracking.steps import Floats
from tiercel.tracking.vectors import floor, gather_bgr, gather_byte


class Pixels(NamedTuple):
    """A frame as flat bytes and steps, so that one compiled form reads every kind of array."""

    data: Image
    geometry: tuple[int, ...]  # first byte; height, width; row, column and channel steps

    @classmethod
    def of(cls, frame: Image) -> "Pixels":
        first = 0
        if frame.flags.c_contiguous:
            data = frame.reshape(-1)
        else:
            reach = [(n - 1) * step for n, step in zip(frame.shape, frame.strides, strict=True)]
            lowest = frame[tuple(slice(-1, None) if each < 0 else slice(1) for each in reach)]
            data = as_strided(lowest, (sum(map(abs, reach)) + 1,), (1,))
            first = -sum(each for each in reach if each < 0)
        data.flags.writeable = False
        return cls(data, (first, *frame.shape[:2], *frame.strides, 0)[:6])


@rule
def _clamped(values: Values, high: int) -> Values:
    return where(values < 0, 0, where(values > high, high, values))


@rule
def _bilinear(corners: Any, channel: int, across: Values, down: Values) -> Values:
    top = corners[0][channel] + across * (corners[1][channel] - corners[0][channel])
    bottom = corners[2][channel] + across * (corners[3][channel] - corners[2][channel])
    return top + down * (bottom - top) + 0.5  # storing rounds down


@kernel
def crop(
    data: Image,
    geometry: tuple[int, ...],
    pose: tuple[float, ...],
    warps: Floats,
    grid: Floats,
    patches: Image,
) -> None:
    """Fill `patches` (channel, warp, row, column); the frame's edge repeats beyond it.

    `grid` holds each patch pixel's x, then y, as shares of the patch from its centre.
    """
    first, height, width, row_step, column_step, channel_step = geometry
    area, plane = grid.shape[1], patches.size // 3
    right, below = column_step * (width > 1), row_step * (height > 1)
    last_left, last_top = max(width - 2, 0), max(height - 2, 0)
    packed = channel_step == 1 and row_step > 0 and column_step > 0
    for patch in range(len(warps)):
        wide, tall = pose[2] * warps[patch, 0], pose[3] * warps[patch, 1]
        cos, sin = math.cos(pose[4] + warps[patch, 2]), math.sin(pose[4] + warps[patch, 2])
        for pixel in range(0, area, LANES):
            u, v = load(grid, span(pixel)) * wide, load(grid, span(area + pixel)) * tall
            x = _clamped(u * cos - v * sin + (pose[0] - 0.5), width - 1)
            y = _clamped(u * sin + v * cos + (pose[1] - 0.5), height - 1)
            left, top = _clamped(floor(x), last_left), _clamped(floor(y), last_top)
            at = span(patch * area + pixel)
            # No byte follows the frame's last pixel, so that one cannot be read as a word.
            if packed and not any_lane((left >= last_left) & (top >= last_top)):
                colours = (
                    gather_bgr(data, first, top, row_step, left, column_step),
                    gather_bgr(data, first + right, top, row_step, left, column_step),
                    gather_bgr(data, first + below, top, row_step, left, column_step),
                    gather_bgr(data, first + below + right, top, row_step, left, column_step),
                )
                store(patches, at, _bilinear(colours, 0, x - left, y - top))
                store(patches, at + plane, _bilinear(colours, 1, x - left, y - top))
                store(patches, at + 2 * plane, _bilinear(colours, 2, x - left, y - top))
                continue
            value = x
            for channel in range(3):
                if channel == 0 or channel_step:
                    start = first + channel * channel_step
                    levels = (
                        gather_byte(data, start, top, row_step, left, column_step),
                        gather_byte(data, start + right, top, row_step, left, column_step),
                        gather_byte(data, start + below, top, row_step, left, column_step),
                        gather_byte(data, start + below + right, top, row_step, left, column_step),
                    )
                    value = _bilinear(levels, 0, x - left, y - top)
                store(patches, at + channel * plane, value)


def pixel_grid(height: int, width: int) -> Floats:
    """The `grid` of a patch of that many pixels."""
    down, across = ((np.arange(size) + 0.5) / size - 0.5 for size in (height, width))
    return np.array([np.tile(across, height), np.repeat(down, width)], np.float32)
