"""Sub-pixel matches: Lucas-Kanade alignment of a small patch, whatever the gain and offset."""

import math
from typing import Any

import numpy as np

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, filled, load, store
from tiercel.executors.memory import aligned_zeros
from tiercel.executors.simd import LANES, lane_sum, span
from tiercel.image import Image
from tiercel.initialization.rules import Floats

_HALF = 5  # rows above and below a patch's centre; a row is one vector
_ROWS = 2 * _HALF + 1
_CENTRE_LANE = LANES // 2 - 1
_SIGMA = 3.0
_STEPS = 6
_SETTLED = 0.1  # pixels: what is left after so small a step is far less
MAX_SHIFT = 3.0
_MARGIN = LANES // 2 + 2 + MAX_SHIFT  # from an edge: all that is read lies inside
_MIN_ROUNDNESS = 0.03  # about the ratio of the gradients' principal moments: an edge can slide


def _window() -> Floats:
    y, x = np.mgrid[-_HALF : _HALF + 1, -_CENTRE_LANE : LANES - _CENTRE_LANE]
    weights = np.exp(-(x * x + y * y) / (2 * _SIGMA**2)) * (np.abs(x) <= _HALF)
    window = aligned_zeros(weights.size, np.float32)
    window[:] = weights.ravel() / weights.sum()
    return window


_WINDOW = _window()


def align(reference: Image, sources: Floats, image: Image, places: Floats) -> Floats:
    """Move `places` (N, 2) to where `image` looks as `reference` does at `sources`.

    Returns the correlation there, which is 0 if no such place was found.
    """
    correlations = np.zeros(len(places), np.float32)
    room = aligned_zeros(4 * (_ROWS + 2) * LANES, np.float32).reshape(4, -1)
    _align(reference, sources, image, places, _WINDOW, room[:3], room[3], correlations)
    return correlations


@rule
def _inside(image: Image, place: Floats) -> bool:
    height, width = image.shape
    return bool(_MARGIN <= place[0] < width - _MARGIN and _MARGIN <= place[1] < height - _MARGIN)


@rule
def _sample(image: Image, x: Any, y: Any, rows: int, patch: Floats) -> None:
    """Interpolate rows of a patch, whose first has its centre at (x, y), less mid-grey."""
    column, row = int(x), int(y)
    right, down = x - column, y - row
    at = span(column - _CENTRE_LANE)
    above = _between(image[row], at, right)
    for index in range(rows):
        below = _between(image[row + index + 1], at, right)
        store(patch, span(index * LANES), above + (below - above) * down - 128.0)
        above = below


@rule
def _between(row: Image, at: Any, share: float) -> Values:
    left = load(row, at)
    return left + (load(row, at + 1) - left) * share


@rule
def _learn(patch: Floats, window: Floats, template: Floats) -> tuple[float, ...]:
    """Store the brightness and its slopes, centred and weighted; return six of their products."""
    level = across = down = filled(load(window, span(0)), 0)
    for start in range(0, _ROWS * LANES, LANES):
        weight = load(window, span(start))
        value, slope_x, slope_y = _with_slopes(patch, start + LANES)
        level, across, down = (
            level + weight * value,
            across + weight * slope_x,
            down + weight * slope_y,
        )
    means = lane_sum(level), lane_sum(across), lane_sum(down)
    vv = vx = vy = xx = xy = yy = filled(level, 0)
    for start in range(0, _ROWS * LANES, LANES):
        at, weight = span(start), load(window, span(start))
        value, slope_x, slope_y = _with_slopes(patch, start + LANES)
        value, slope_x, slope_y = value - means[0], slope_x - means[1], slope_y - means[2]
        level, across, down = weight * value, weight * slope_x, weight * slope_y
        store(template[0], at, level)
        store(template[1], at, across)
        store(template[2], at, down)
        vv, vx, vy = vv + level * value, vx + across * value, vy + down * value
        xx, xy, yy = xx + across * slope_x, xy + across * slope_y, yy + down * slope_y
    return lane_sum(vv), lane_sum(vx), lane_sum(vy), lane_sum(xx), lane_sum(xy), lane_sum(yy)


@rule
def _with_slopes(patch: Floats, at: int) -> tuple[Values, Values, Values]:
    """The outermost lanes get a neighbour from the wrong row, but have no weight."""
    across = load(patch, span(at + 1)) - load(patch, span(at - 1))
    down = load(patch, span(at + LANES)) - load(patch, span(at - LANES))
    return load(patch, span(at)), across * 0.5, down * 0.5


@rule
def _compare(patch: Floats, window: Floats, template: Floats) -> tuple[float, ...]:
    """The patch's variance, and its products with the template's three parts."""
    total = squares = level = across = down = filled(load(window, span(0)), 0)
    for start in range(0, _ROWS * LANES, LANES):
        at = span(start)
        value = load(patch, at)
        weighted = value * load(window, at)
        total, squares = total + weighted, squares + weighted * value
        level += value * load(template[0], at)
        across += value * load(template[1], at)
        down += value * load(template[2], at)
    mean = lane_sum(total)
    return lane_sum(squares) - mean * mean, lane_sum(level), lane_sum(across), lane_sum(down)


@kernel
def _align(
    reference: Image,
    sources: Floats,
    image: Image,
    places: Floats,
    window: Floats,
    template: Floats,
    patch: Floats,
    correlations: Floats,
) -> None:
    for index in range(len(places)):
        if not (_inside(reference, sources[index]) and _inside(image, places[index])):
            continue
        x, y = np.float64(sources[index, 0]), np.float64(sources[index, 1])
        _sample(reference, x, y - _HALF - 1, _ROWS + 2, patch)
        power, own_x, own_y, xx, xy, yy = _learn(patch, window, template)
        determinant = xx * yy - xy * xy
        if not determinant > _MIN_ROUNDNESS * (xx + yy) * (xx + yy):
            continue
        shift_x = shift_y = 0.0
        for _ in range(_STEPS):
            x, y = places[index, 0] + shift_x, places[index, 1] + shift_y
            _sample(image, x, y - _HALF, _ROWS, patch)
            variance, shared, along_x, along_y = _compare(patch, window, template)
            gain = math.sqrt(power / max(variance, 0.01))
            error_x, error_y = own_x - gain * along_x, own_y - gain * along_y
            step_x = (yy * error_x - xy * error_y) / determinant
            step_y = (xx * error_y - xy * error_x) / determinant
            shift_x, shift_y = shift_x + step_x, shift_y + step_y
            if not shift_x * shift_x + shift_y * shift_y < MAX_SHIFT**2:
                break
            if step_x * step_x + step_y * step_y < _SETTLED**2:
                correlations[index] = gain * shared / power
                places[index, 0], places[index, 1] = x + step_x, y + step_y
                break
