"""Felzenszwalb's histograms of oriented gradients, with a cell's channels in two vectors.

The channels are 18 directions, 9 orientations, 4 measures of texture, and brightness.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Offset, Values, filled, load, store, where
from tiercel.executors.simd import LANES, lane_sum, span
from tiercel.image import Image
from tiercel.tracking.scalars import like
from tiercel.tracking.steps import CELL, CHANNELS, Floats
from tiercel.tracking.vectors import absolute, square_root

DIRECTIONS, ORIENTATIONS = 18, 9
TEXTURE = DIRECTIONS + ORIENTATIONS
TEXTURE_WEIGHT = np.float32(1 / math.sqrt(DIRECTIONS))
NOISE_ENERGY = 1000.0  # of four cells: keeps the noise of a blank wall from becoming texture
_CLIP = np.float32(0.2)
_QUARTER = 32  # headings in a quarter turn


def heading_directions() -> NDArray[np.float64]:
    """Where each heading round the square |x| + |y| = 1 lies among the directions."""
    heading = np.arange(4 * _QUARTER + 1) / _QUARTER
    y = 1 - np.abs(heading - 2)
    x = np.copysign(1 - np.abs(y), 2 - heading)
    return np.asarray(np.arctan2(y, x) * DIRECTIONS / (2 * np.pi) % DIRECTIONS)


@rule
def direction_shares(gap: Any) -> tuple[Any, Any]:
    """A gradient's votes for a direction that is `gap` directions away, and for its opposite."""
    none, whole, gap = like(gap, 0), like(gap, 1), abs(gap)
    gap = min(gap, like(gap, DIRECTIONS) - gap)
    return max(whole - gap, none), max(gap - like(gap, ORIENTATIONS - 1), none)


def _votes() -> Floats:
    """What a unit gradient adds to each channel, by its heading."""
    gaps = heading_directions()[:, None] - np.arange(ORIENTATIONS)
    signed = np.hstack(np.vectorize(direction_shares, "dd")(gaps))
    votes = np.zeros((len(signed), CHANNELS), np.float32)
    votes[:, :DIRECTIONS] = signed
    votes[:, DIRECTIONS:TEXTURE] = signed[:, :ORIENTATIONS] + signed[:, ORIENTATIONS:]
    return votes


_VOTES = _votes()
_IS_DIRECTION = (np.arange(LANES, CHANNELS) < DIRECTIONS).astype(np.float32)
_TEXTURE_CHANNELS = np.eye(4, LANES, TEXTURE - LANES, np.float32) * TEXTURE_WEIGHT


@rule
def _differences(patches: Any, at: Offset, width: int) -> tuple[Values, Values, Values]:
    x = load(patches, at + 1) - load(patches, at + -1)
    y = load(patches, at + width) - load(patches, at + -width)
    return x, y, x * x + y * y


@rule
def gradient(patches: Any, at: Offset, width: int, plane: int) -> tuple[Values, Values]:
    """The magnitude, and the heading once rounded down, of the colour that changes most."""
    x, y, energy = _differences(patches, at, width)
    for channel in range(1, 3):
        other_x, other_y, other = _differences(patches, at + channel * plane, width)
        larger = other > energy
        x, y = where(larger, other_x, x), where(larger, other_y, y)
        energy = where(larger, other, energy)
    rise = y / (absolute(x) + absolute(y) + like(x, 1e-6))
    quarters = where(x < like(x, 0), like(x, 3) - rise, like(x, 1) + rise)
    return square_root(energy), quarters * like(x, _QUARTER) + like(x, 0.5)


@kernel
def gradients(patches: Image, magnitudes: Floats, headings: Image) -> None:
    """Those on a patch's border mean nothing, and are unused."""
    plane, width = patches.size // 3, patches.shape[3]
    for start in range(width, plane - width, LANES):
        at = span(min(start, plane - width - LANES))
        magnitude, heading = gradient(patches, at, width, plane)
        store(magnitudes, at, magnitude)
        store(headings, at, heading)


@rule
def _add(cells: Floats, at: int, votes: Values) -> None:
    store(cells, span(at), load(cells, span(at)) + votes)


@kernel
def histograms(magnitudes: Floats, headings: Image, cells: Floats) -> None:
    """Share each pixel that lies between four cell centres among those cells."""
    count, rows, columns, _ = cells.shape
    width, zero = columns * CELL, filled(load(_VOTES, span(0)), 0)
    for at in range(0, cells.size, LANES):
        store(cells, span(at), zero)
    for row in range(count * rows):
        for column in range(columns - 1 if (row + 1) % rows else 0):
            corner = (row * CELL + CELL // 2) * width + column * CELL + CELL // 2
            for half in range(0, CHANNELS, LANES):
                whole = right = lower = lower_right = zero
                for y in range(CELL):
                    line = line_right = zero
                    for x in range(CELL):
                        pixel = np.uint64(corner + y * width + x)
                        vote = load(_VOTES, span(np.int64(headings[pixel]) * CHANNELS + half))
                        vote *= magnitudes[pixel]
                        line += vote
                        line_right += vote * ((x + 0.5) / CELL)
                    whole += line
                    right += line_right
                    lower += line * ((y + 0.5) / CELL)
                    lower_right += line_right * ((y + 0.5) / CELL)
                at = (row * columns + column) * CHANNELS + half
                _add(cells, at, whole - right - lower + lower_right)
                _add(cells, at + CHANNELS, right - lower_right)
                _add(cells, at + columns * CHANNELS, lower - lower_right)
                _add(cells, at + (columns + 1) * CHANNELS, lower_right)


@rule
def clipped(values: Values) -> Values:
    return where(values > _CLIP, _CLIP, values)


@kernel
def normalise(
    cells: Floats, patches: Image, taper: Floats, brightness: float, norms: Floats
) -> None:
    """Turn histograms into features, in place, each cell weighted by `taper`.

    `norms` is room for one number at each corner of a cell.
    """
    count, rows, columns, _ = cells.shape
    is_direction = load(_IS_DIRECTION, span(0))
    for patch in range(count):
        norms[:] = NOISE_ENERGY
        for row in range(rows):
            for column in range(columns):
                at = ((patch * rows + row) * columns + column) * CHANNELS
                orientations = load(cells, span(at + LANES)) * (1 - is_direction)
                energy = lane_sum(orientations * orientations)
                for corner in range(4):
                    norms[row + corner // 2, column + corner % 2] += energy
        for row in range(rows + 1):
            for column in range(columns + 1):
                norms[row, column] = np.float32(1) / np.sqrt(norms[row, column])
        for row in range(rows):
            for column in range(columns):
                at = ((patch * rows + row) * columns + column) * CHANNELS
                low, high = load(cells, span(at)), load(cells, span(at + LANES))
                low_sum = high_sum = texture = filled(low, 0)
                for corner in range(4):
                    norm = norms[row + corner // 2, column + corner % 2]
                    low_part, high_part = clipped(low * norm), clipped(high * norm)
                    low_sum += low_part
                    high_sum += high_part
                    channel = load(_TEXTURE_CHANNELS, span(corner * LANES))
                    texture += channel * lane_sum(low_part + high_part * is_direction)
                weight = taper[row, column]
                store(cells, span(at), low_sum * 0.5 * weight)
                store(cells, span(at + LANES), (high_sum * 0.5 + texture) * weight)
                if brightness:
                    level = _brightness(patches, patch, row, column)
                    cells[patch, row, column, CHANNELS - 1] = level * brightness * weight


@rule
def _brightness(patches: Image, patch: int, row: int, column: int) -> Any:
    level = 0
    for channel in range(3):
        for step in range(CELL):
            level += patches[channel, patch, row * CELL + step, column * CELL + step]
    return brightness_of(level)


@rule
def brightness_of(levels: Any) -> Any:
    """From -0.5 to 0.5, given the sum of all colours down a cell's diagonal."""
    return levels * like(levels, 1 / (3 * CELL * 255)) - like(levels, 0.5)
