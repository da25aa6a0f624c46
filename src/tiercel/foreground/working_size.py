"""Between the frame and the smaller image that is worked on: masks, boxes and ignored pixels."""

import math

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.foreground.blobs import Blobs, paint
from tiercel.foreground.ignore_region import IgnoreRegion
from tiercel.frames.resizing import resized
from tiercel.image import Image

_MOST_PIXELS = 800_000  # 1024x768 stays whole; 720p and 1080p are halved
MAX_BOXES = 256


class WorkingSize:
    """A frame's size divided by `downscale`, rounded up. 0 picks the least that is quick."""

    def __init__(self, shape: tuple[int, ...], downscale: int, ignored: IgnoreRegion) -> None:
        height, width = shape[:2]
        self.downscale = downscale = downscale or math.ceil(
            math.sqrt(width * height / _MOST_PIXELS)
        )
        self._full = width, height
        self._reduced = -(-width // downscale), -(-height // downscale)
        self.ignore(ignored)

    def ignore(self, region: IgnoreRegion) -> None:
        watched = region.watched(*self._full[::-1])
        self._watched: tuple[Image, Image] | None = None  # at full and at working size
        if not watched.all():
            wholly = self._resized(watched, self._reduced, cv2.INTER_AREA) == 255
            self._watched = watched, wholly * np.uint8(255)

    def clear_ignored(self, reduced: Image) -> None:
        if self._watched:
            reduced &= self._watched[1]

    def reduced(self, frame: Image) -> Image:
        # Averaging whole areas would cost more than working on a smaller image saves.
        return self._resized(frame, self._reduced, cv2.INTER_LINEAR)

    def enlarged(self, image: Image) -> Image:
        return self._resized(image, self._full, cv2.INTER_LINEAR)

    def mask(self, blobs: Blobs) -> Image:
        mask = np.empty(self._reduced[::-1], np.uint8)
        paint(*blobs, 0, mask)
        mask = self._resized(mask, self._full, cv2.INTER_NEAREST_EXACT)
        if self._watched:  # a filled hole or a closed gap may cover ignored pixels
            mask &= self._watched[0]
        return mask

    def boxes(self, blobs: Blobs) -> tuple[Box, ...]:
        """Of the largest blobs, largest first."""
        extents = blobs.extents
        if len(extents) > MAX_BOXES:
            extents = extents[np.argsort(-extents[:, 0], kind="stable")[:MAX_BOXES]]
        (width, height), (columns, rows) = self._full, self._reduced
        boxes = []
        for area, left, top, right, bottom in sorted(extents.tolist(), reverse=True):
            if area:
                x, y = left * width / columns, top * height / rows
                boxes.append(Box(x, y, right * width / columns - x, bottom * height / rows - y))
        return tuple(boxes)

    def _resized(self, image: Image, size: tuple[int, int], interpolation: int) -> Image:
        return image if self._full == self._reduced else resized(image, size, interpolation)
