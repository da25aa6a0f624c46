"""Resample patches from a frame of any strides, reading only the pixels under them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, any_lane, load, store, where
from tiercel.executors.simd import LANES, prefetch, span
from tiercel.image import Image
from tiercel.tracking.scalars import like
from tiercel.tracking.steps import Floats
from tiercel.tracking.vectors import byte_of, floor, gather_byte, gather_word

_WORD = 8  # bytes: one read gives two pixels of a packed frame
_PREFETCH_GAP = 48  # bytes, under a cache line


class Pixels(NamedTuple):
    """A frame as flat bytes and steps, so that one compiled form reads every kind of array."""

    data: Image
    geometry: tuple[int, ...]  # first byte; height, width; row, column and channel steps

    @property
    def grey(self) -> bool:
        return not self.geometry[5]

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

    def thinned(self, stride: int) -> "Pixels":
        return Pixels(self.data, _thinned(self.geometry, stride))


@rule
def _thinned(geometry: tuple[int, ...], stride: int) -> tuple[int, ...]:
    """That of every so many rows and columns."""
    first, height, width, row_step, column_step, channel_step = geometry
    height, width = (height - 1) // stride + 1, (width - 1) // stride + 1
    return first, height, width, row_step * stride, column_step * stride, channel_step


@rule
def _clamped(values: Values, high: int) -> Values:
    low, limit = like(values, 0), like(values, high)
    return where(values < low, low, where(values > limit, limit, values))


@rule
def frame_point(
    u: Values, v: Values, turn: Any, middle: Any, width: int, height: int
) -> tuple[Values, Values, Values, Values]:
    """The pixel up and left of a point of a patch, and how far across and down from it that is.

    `turn` is the patch's cosine and sine. The frame's edge repeats beyond it.
    """
    x = _clamped(u * turn[0] - v * turn[1] + middle[0], width - 1)
    y = _clamped(u * turn[1] + v * turn[0] + middle[1], height - 1)
    left, top = _clamped(floor(x), max(width - 2, 0)), _clamped(floor(y), max(height - 2, 0))
    return left, top, x - left, y - top


@rule
def _level(data: Image, start: int, y: Values, down: int, x: Values, across: int) -> Values:
    return byte_of(gather_byte(data, start, y, down, x, across), 0, 0)


@rule
def bilinear(corners: Any, across: Values, down: Values) -> Values:
    top = corners[0] + across * (corners[1] - corners[0])
    bottom = corners[2] + across * (corners[3] - corners[2])
    return top + down * (bottom - top) + like(top, 0.5)  # storing rounds down


@rule
def stride_for(spacing: float) -> int:
    """Samples that far apart are taken from every so many rows and columns of the frame.

    Between single pixels, the least move of a large patch would change all of its fine detail.
    """
    stride = 1
    while like(spacing, 4 * stride) <= spacing:
        stride *= 2
    return stride


@rule
def _prefetch(data: Image, geometry: tuple[int, ...], pose: Any, grid: Floats, stride: int) -> None:
    """Ask for many cache lines at once, which the gathers would wait for one by one."""
    first, _, _, row_step, column_step, _ = geometry
    cos, sin = math.cos(pose[4]), math.sin(pose[4])
    per_pixel = pose[2] * (grid[0, 1] - grid[0, 0]) * abs(column_step)
    for pixel in range(0, grid.shape[1], max(int(_PREFETCH_GAP / (per_pixel + 1)), 1)):
        u, v = grid[0, pixel] * pose[2], grid[1, pixel] * pose[3]
        x, y = u * cos - v * sin + pose[0] - 0.5, u * sin + v * cos + pose[1] - 0.5
        at = first + (int(y) & -stride) * row_step + int(x) * column_step
        prefetch(data, at)
        prefetch(data, at + stride * row_step)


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
    packed = 0 <= channel_step <= 1 and 0 < column_step <= 4 and row_step >= _WORD <= width
    stride = stride_for(min(pose[2] / patches.shape[3], pose[3] / patches.shape[2]))
    if len(warps) == 1:  # a window is the first to read the frame; warps lie inside it
        _prefetch(data, geometry, pose, grid, stride)
    _, height, width, row_step, column_step, _ = _thinned(geometry, stride)
    right, below = column_step * (width > 1), row_step * (height > 1)
    middle = (pose[0] - 0.5) / stride, (pose[1] - 0.5) / stride
    for patch in range(len(warps)):
        wide, tall = pose[2] * warps[patch, 0] / stride, pose[3] * warps[patch, 1] / stride
        turn = math.cos(pose[4] + warps[patch, 2]), math.sin(pose[4] + warps[patch, 2])
        for pixel in range(0, area, LANES):
            u, v = load(grid, span(pixel)) * wide, load(grid, span(area + pixel)) * tall
            left, top, across, down = frame_point(u, v, turn, middle, width, height)
            at = span(patch * area + pixel)
            # Words would run over the end of the frame's last row.
            if packed and not any_lane((left >= width - _WORD) & (top >= height - 2)):
                upper = gather_word(data, first, top, row_step, left, column_step)
                lower = gather_word(data, first + below, top, row_step, left, column_step)
                upper_right, lower_right, beside = upper, lower, right
                if stride > 1:
                    beside = 0
                    upper_right = gather_word(data, first + right, top, row_step, left, column_step)
                    start = first + below + right
                    lower_right = gather_word(data, start, top, row_step, left, column_step)
                for channel in range(3):
                    byte = channel * channel_step
                    corners = (
                        byte_of(upper, 0, byte),
                        byte_of(upper_right, beside, byte),
                        byte_of(lower, 0, byte),
                        byte_of(lower_right, beside, byte),
                    )
                    store(patches, at + channel * plane, bilinear(corners, across, down))
            else:
                for channel in range(3):
                    start = first + channel * channel_step
                    corners = (
                        _level(data, start, top, row_step, left, column_step),
                        _level(data, start + right, top, row_step, left, column_step),
                        _level(data, start + below, top, row_step, left, column_step),
                        _level(data, start + below + right, top, row_step, left, column_step),
                    )
                    store(patches, at + channel * plane, bilinear(corners, across, down))


def pixel_grid(height: int, width: int) -> Floats:
    """The `grid` of a patch of that many pixels."""
    down, across = ((np.arange(size) + 0.5) / size - 0.5 for size in (height, width))
    return np.array([np.tile(across, height), np.repeat(down, width)], np.float32)
