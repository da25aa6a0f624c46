"""Draw results over the frame that they came from."""

from collections.abc import Iterable

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.image import Image

_MASK_COLOUR, _BOX_COLOUR, _TEXT_COLOUR = (90, 255, 60), (0, 215, 255), (255, 255, 255)
_MASK_OPACITY = 0.45


def annotate(frame: Image, mask: Image, boxes: Iterable[Box], caption: str) -> Image:
    """A colour copy of `frame` with the mask tinted, the boxes outlined and a caption on top."""
    picture = cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) if frame.ndim == 2 else frame.copy()
    tint = np.hstack([np.eye(3) * (1 - _MASK_OPACITY), np.c_[_MASK_COLOUR].T * _MASK_OPACITY])
    cv2.copyTo(cv2.transform(picture, tint), mask, picture)
    scale = max(picture.shape[1] / 640, 0.7)
    for x, y, width, height in boxes:
        corners = (round(x), round(y)), (round(x + width) - 1, round(y + height) - 1)
        cv2.rectangle(picture, *corners, _BOX_COLOUR, round(2 * scale))
    picture[: round(24 * scale)] //= 3
    origin = round(6 * scale), round(17 * scale)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(
        picture, caption, origin, font, 0.5 * scale, _TEXT_COLOUR, round(scale), cv2.LINE_AA
    )
    return np.asarray(picture, np.uint8)
