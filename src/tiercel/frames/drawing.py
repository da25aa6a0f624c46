"""Draw results over the frame that they came from."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.image import Image

Colour = tuple[int, int, int]

_MASK, _BLOB, _TEXT = (90, 255, 60), (200, 255, 200), (255, 255, 255)
_PALETTE = ((0, 215, 255), (255, 170, 40), (200, 90, 255), (40, 130, 255), (255, 255, 80))
_OUT_OF_SIGHT = (150, 150, 150)
_MASK_OPACITY = 0.35
_FAR = 100_000  # pixels; OpenCV draws with 32-bit integers


class Mark(NamedTuple):
    """A tracked box, with its id's colour and the centres that it has passed."""

    id: int
    box: Box
    text: str
    in_sight: bool
    trail: Sequence[tuple[float, float]] = ()


def colour_of(identity: int) -> Colour:
    """Blue, green and red."""
    return _PALETTE[(identity - 1) % len(_PALETTE)]


def annotate(
    frame: Image,
    caption: str,
    *,
    mask: Image | None = None,
    boxes: Iterable[Box] = (),
    marks: Iterable[Mark] = (),
    longest_side: float = math.inf,
) -> Image:
    """A colour copy of `frame`, reduced to `longest_side`, with the results drawn on it."""
    zoom = min(longest_side / max(frame.shape[:2]), 1.0)
    size = max(round(frame.shape[1] * zoom), 1), max(round(frame.shape[0] * zoom), 1)
    picture = np.asarray(cv2.resize(frame, size), np.uint8)
    if picture.ndim == 2:
        picture = np.asarray(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR), np.uint8)
    if mask is not None:
        _tint(
            picture, np.asarray(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST), np.uint8)
        )
    scale = max(size[0] / 640, 0.7)
    for box in boxes:
        cv2.rectangle(picture, *_corners(box, zoom), _BLOB, 1)
    for mark in marks:
        colour = colour_of(mark.id) if mark.in_sight else _OUT_OF_SIGHT
        (left, top), opposite = _corners(mark.box, zoom)
        cv2.polylines(
            picture, [_pixels(mark.trail, zoom)], False, colour, round(scale), cv2.LINE_AA
        )
        cv2.rectangle(picture, (left, top), opposite, colour, round(2 * scale))
        _write(picture, mark.text, (max(left, 0), top - round(5 * scale)), scale, colour)
    picture[: round(24 * scale)] //= 3
    _write(picture, caption, (round(6 * scale), round(17 * scale)), scale, _TEXT)
    return picture


def _tint(picture: Image, mask: Image) -> None:
    left, top, width, height = cv2.boundingRect(mask)
    if width:
        area = np.s_[top : top + height, left : left + width]
        blend = np.column_stack(
            [np.eye(3) * (1 - _MASK_OPACITY), np.multiply(_MASK, _MASK_OPACITY)]
        )
        cv2.copyTo(cv2.transform(picture[area], blend), mask[area], picture[area])


def _pixels(points: Sequence[tuple[float, float]], zoom: float) -> NDArray[np.int32]:
    scaled = np.nan_to_num(np.array(points, np.float64).reshape(-1, 2) * zoom)
    return np.asarray(scaled.clip(-_FAR, _FAR).round(), np.int32)


def _corners(box: Box, zoom: float) -> tuple[Sequence[int], Sequence[int]]:
    first, last = _pixels([(box.x, box.y), (box.x + box.width, box.y + box.height)], zoom)
    return first.tolist(), (last - 1).tolist()


def _write(
    picture: Image, text: str, origin: tuple[int, int], scale: float, colour: Colour
) -> None:
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(picture, text, origin, font, 0.45 * scale, colour, round(scale), cv2.LINE_AA)
