"""A picture of a map. It is drawn with OpenCV, as a plotting library takes longer than the map."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.frames.resizing import resized
from tiercel.image import Image
from tiercel.initialization.attempt import Map

_WIDTH, _HEIGHT, _TITLE_HEIGHT, _MARGIN = 540, 380, 32, 44
_SHOWN = 97  # percent of the points: the furthest would squeeze the rest into a corner
_FRUSTUM = np.array([(0, 0, 0), (-1, -1, 2), (1, 1, 2)]) * 0.04
_INK, _GRID, _POINTS = (40, 40, 40), (230, 230, 230), (130, 130, 130)
_VIEWS = {"first view": (180, 119, 31), "second view": (14, 127, 255)}
# Each turns optical axes into the picture's right and down.
_SIDES = {
    "From above: x right, z up": np.array([(1, 0), (0, 0), (0, -1)]),
    "From beside: z right, y down": np.array([(0, 0), (0, 1), (1, 0)]),
}


def plot_map(found: Map, matches: Image, title: str) -> Image:
    """The matches, over the points and both cameras from two sides."""
    zoom = min(2 * _WIDTH / matches.shape[1], _HEIGHT / matches.shape[0])
    width, height = (max(round(side * zoom), 1) for side in matches.shape[1::-1])
    top = np.full((_TITLE_HEIGHT + height, 2 * _WIDTH, 3), 255, np.uint8)
    left = _WIDTH - width // 2
    top[_TITLE_HEIGHT:, left : left + width] = resized(matches, (width, height), cv2.INTER_AREA)
    _write(top, title, (_MARGIN, 21))
    distances = np.linalg.norm(found.points, axis=1)
    near = found.points[distances <= np.percentile(distances, _SHOWN)]
    frusta = np.array([_FRUSTUM, (_FRUSTUM - found.translation) @ found.rotation])
    sides = [_side(name, near @ turn, frusta @ turn) for name, turn in _SIDES.items()]
    for line, (name, colour) in enumerate(_VIEWS.items()):
        _write(sides[0], name, (_WIDTH - 130, _HEIGHT - 34 + 18 * line), colour)
    return np.vstack([top, np.hstack(sides)])


def _side(title: str, points: NDArray[np.float64], frusta: NDArray[np.float64]) -> Image:
    shown = np.vstack([points, *frusta])
    size, low, high = np.array([_WIDTH, _HEIGHT]), shown.min(axis=0), shown.max(axis=0)
    zoom = float(((size - 2 * _MARGIN) / (high - low)).min())
    origin = size / 2 - (low + high) / 2 * zoom
    spacing = 10 ** math.floor(math.log10(150 / zoom))
    picture = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    inner = picture[_TITLE_HEIGHT:, 8:-8]
    for axis, (start, lines) in enumerate(((8, inner.swapaxes(0, 1)), (_TITLE_HEIGHT, inner))):
        step = spacing * zoom
        lines[np.arange((origin[axis] - start) % step, len(lines), step).astype(int)] = _GRID
    dots = (origin + points * zoom).round().astype(np.int32)
    cv2.polylines(picture, list(dots[:, None]), True, _POINTS, 3)
    for corners, colour in zip(frusta, _VIEWS.values(), strict=True):
        outline = (origin + corners * zoom).round().astype(np.int32)
        cv2.polylines(picture, [outline], True, colour, 1, cv2.LINE_AA)
    _write(picture, f"{title}; a square is {spacing:g}", (_MARGIN, 23))
    return picture


def _write(
    picture: Image, text: str, origin: tuple[int, int], colour: tuple[int, int, int] = _INK
) -> None:
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
