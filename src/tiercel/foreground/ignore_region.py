"""The part of the frame in which nothing is reported."""

import math

import cv2
import numpy as np

from tiercel.errors import SettingError
from tiercel.foreground.settings import SegmenterSettings
from tiercel.image import Image
from tiercel.settings import user_path


class IgnoreRegion:
    """The union of `ignore_mask` and `ignore_boxes`, for a frame of any size."""

    def __init__(self, settings: SegmenterSettings) -> None:
        self._boxes = settings.ignored_boxes()
        self._image = _read_mask(settings.ignore_mask) if settings.ignore_mask else None

    def watched(self, height: int, width: int) -> Image:
        """255 where the frame is watched, 0 where it is ignored."""
        watched = np.full((height, width), 255, np.uint8)
        if self._image is not None:
            scaled = cv2.resize(self._image, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            watched[scaled > 0] = 0
        for x, y, box_width, box_height in self._boxes:
            watched[_covered(y, box_height, height), _covered(x, box_width, width)] = 0
        return watched


def _covered(start: float, length: float, limit: int) -> slice:
    first, end = np.clip([start, start + length], 0, limit)
    return slice(math.floor(first), math.ceil(end))


def _read_mask(path: str) -> Image:
    try:
        data = np.frombuffer(user_path(path).read_bytes(), np.uint8)
        image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    except OSError as error:
        raise SettingError(f"cannot read ignore_mask {path}: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None:
        raise SettingError(f"ignore_mask {path} is not an image: save it as a PNG file")
    return np.asarray(np.atleast_3d(image).any(axis=2), np.uint8)
