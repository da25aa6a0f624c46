"""Draw results over the frame that they came from."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.frames.resizing import resized
from tiercel.image import Image

Colour = tuple[int, int, int]

_MASK, _BLOB, _TEXT = (90, 255, 60), (200, 255, 200), (255, 255, 255)
_PALETTE = ((0, 215, 255), (255, 170, 40), (200, 90, 255), (40, 130, 255), (255, 255, 80))
_OUT_OF_SIGHT, _OUTLIER = (150, 150, 150), (60, 60, 255)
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
    picture, zoom = _canvas(frame, longest_side)
    size = picture.shape[1], picture.shape[0]
    if mask is not None:
        _tint(picture, resized(mask, size, cv2.INTER_NEAREST))
    scale = _scale(picture)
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
    return _captioned(picture, caption)


def draw_matches(
    frame: Image,
    caption: str,
    pairs: NDArray[np.float32],
    inliers: NDArray[np.bool_],
    longest_side: float = math.inf,
) -> Image:
    """A line from each point's place in an earlier frame to its place in this one."""
    picture, zoom = _canvas(frame, longest_side)
    lines = (pairs * zoom).round().astype(np.int32)
    for chosen, colour in ((lines[~inliers], _OUTLIER), (lines[inliers], _MASK)):
        cv2.polylines(picture, list(chosen), False, colour)
        cv2.polylines(picture, list(chosen[:, 1:]), True, colour, 3)
    return _captioned(picture, caption)


def _canvas(frame: Image, longest_side: float) -> tuple[Image, float]:
    zoom = min(longest_side / max(frame.shape[:2]), 1.0)
    size = max(round(frame.shape[1] * zoom), 1), max(round(frame.shape[0] * zoom), 1)
    picture = resized(frame, size)
    coloured = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if picture.ndim == 2 else picture
    return np.asarray(coloured, np.uint8), zoom


def _scale(picture: Image) -> float:
    return float(max(picture.shape[1] / 640, 0.7))


def _captioned(picture: Image, caption: str) -> Image:
    if caption:
        scale = _scale(picture)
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
