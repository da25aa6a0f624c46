"""Sub-pixel matches: Lucas-Kanade alignment of a small patch, whatever the gain and offset."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, filled, load, store
from tiercel.executors.simd import LANES, span
from tiercel.image import Image
from tiercel.initialization.vectors import lane_sum

_HALF = 5  # rows above and below a patch's centre; a row is one vector
_ROWS = 2 * _HALF + 1
_CENTRE_LANE = LANES // 2 - 1
_SIGMA = 3.0
_STEPS = 6
_SETTLED = 0.03  # pixels
_MAX_SHIFT = 3.0  # with the patch, this stays within the corners' border
_MIN_CORRELATION = 0.85
_MIN_ROUNDNESS = 0.03  # about the ratio of the gradients' principal moments: an edge can slide


def _window() -> NDArray[np.float32]:
    y, x = np.mgrid[-_HALF : _HALF + 1, -_CENTRE_LANE : LANES - _CENTRE_LANE]
    weights = np.exp(-(x * x + y * y) / (2 * _SIGMA**2)) * (np.abs(x) <= _HALF)
    return np.asarray(weights / weights.sum(), np.float32).ravel()


_WINDOW = _window()


def align(
    reference: Image, sources: NDArray[np.float32], image: Image, places: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """Move `places` (N, 2) to where `image` looks as `reference` does at `sources`.

    Returns which of them found such a place. All must lie `corners.BORDER` from the edges.
    """
    found = np.empty(len(places), np.bool_)
    template = np.empty((4, (_ROWS + 3) * LANES), np.float32)
    _align(reference, sources, image, places, _WINDOW, template, found)
    return found


@rule
def _sample(image: Image, x: float, y: float, rows: int, patch: NDArray[np.float32]) -> None:
    """Interpolate rows of a patch, whose first has its centre at (x, y)."""
    column, row = int(x), int(y)
    right, down = x - column, y - row
    at = span(column - _CENTRE_LANE)
    above = _between(image[row], at, right)
    for index in range(rows):
        below = _between(image[row + index + 1], at, right)
        store(patch, span(index * LANES), above + (below - above) * down)
        above = below


@rule
def _between(row: Image, at: Any, share: float) -> Values:
    left = load(row, at)
    return left + (load(row, at + 1) - left) * share


@rule
def _centre(values: NDArray[np.float32], window: NDArray[np.float32]) -> None:
    """Take out the weighted mean."""
    mean = lane_sum(_product(values, window))
    for at in range(0, _ROWS * LANES, LANES):
        store(values, span(at), load(values, span(at)) - mean)


@rule
def _product(first: NDArray[np.float32], second: NDArray[np.float32]) -> Values:
    total = filled(load(first, span(0)), 0)
    for at in range(0, _ROWS * LANES, LANES):
        total += load(first, span(at)) * load(second, span(at))
    return total


@rule
def _moments(
    values: NDArray[np.float32], template: NDArray[np.float32], window: NDArray[np.float32]
) -> tuple[float, float, float]:
    """The weighted products of `values` with the template's brightness and its two slopes."""
    level = across = down = filled(load(window, span(0)), 0)
    for start in range(0, _ROWS * LANES, LANES):
        at = span(start)
        weighted = load(values, at) * load(window, at)
        level += weighted * load(template[0], at)
        across += weighted * load(template[1], at)
        down += weighted * load(template[2], at)
    return lane_sum(level), lane_sum(across), lane_sum(down)


@rule
def _variance(values: NDArray[np.float32], window: NDArray[np.float32]) -> float:
    total = squares = filled(load(window, span(0)), 0)
    for at in range(0, _ROWS * LANES, LANES):
        value = load(values, span(at))
        weighted = value * load(window, span(at))
        total += weighted
        squares += weighted * value
    mean = lane_sum(total)
    return float(lane_sum(squares) - mean * mean)


@kernel
def _align(
    reference: Image,
    sources: NDArray[np.float32],
    image: Image,
    places: NDArray[np.float32],
    window: NDArray[np.float32],
    template: NDArray[np.float32],
    found: NDArray[np.bool_],
) -> None:
    patch = template[3]
    for index in range(len(places)):
        x, y = np.float64(sources[index, 0]), np.float64(sources[index, 1])
        _sample(reference, x, y - _HALF - 1, _ROWS + 2, patch)
        for at in range(0, _ROWS * LANES, LANES):
            # The outermost lanes get a neighbour from the wrong row, but have no weight.
            middle = at + LANES
            across = load(patch, span(middle + 1)) - load(patch, span(middle - 1))
            down = load(patch, span(middle + LANES)) - load(patch, span(at))
            store(template[0], span(at), load(patch, span(middle)))
            store(template[1], span(at), across * 0.5)
            store(template[2], span(at), down * 0.5)
        for plane in range(3):
            _centre(template[plane], window)
        power, own_x, own_y = _moments(template[0], template, window)
        _, xx, xy = _moments(template[1], template, window)
        _, _, yy = _moments(template[2], template, window)
        determinant = xx * yy - xy * xy
        found[index] = False
        if not determinant > _MIN_ROUNDNESS * (xx + yy) ** 2:
            continue
        x, y = np.float64(places[index, 0]), np.float64(places[index, 1])
        for _step in range(_STEPS):
            _sample(image, x, y - _HALF, _ROWS, patch)
            shared, along_x, along_y = _moments(patch, template, window)
            gain = math.sqrt(power / max(_variance(patch, window), 0.01))
            error_x, error_y = gain * along_x - own_x, gain * along_y - own_y
            step_x = (yy * error_x - xy * error_y) / determinant
            step_y = (xx * error_y - xy * error_x) / determinant
            x, y = x - step_x, y - step_y
            if not (x - places[index, 0]) ** 2 + (y - places[index, 1]) ** 2 < _MAX_SHIFT**2:
                break
            if step_x * step_x + step_y * step_y < _SETTLED**2:
                found[index] = gain * shared > _MIN_CORRELATION * power
                places[index, 0], places[index, 1] = x, y
                break
