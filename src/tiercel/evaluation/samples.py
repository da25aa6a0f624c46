"""A few pictures from all over a run whose length is not known."""

from typing import NamedTuple

import cv2

from tiercel.frames.drawing import annotate
from tiercel.image import Image

LONGEST_SIDE = 640

_SHOWN = 6
_KEPT = 4 * _SHOWN
_QUALITY = 80


class Sample(NamedTuple):
    """A picture for a report."""

    caption: str
    jpeg: bytes


class Sampler:
    """Call `due` once for each frame, and `add` its picture if it says so."""

    def __init__(self) -> None:
        self._kept: list[Sample] = []
        self._seen, self._stride = 0, 1

    def due(self) -> bool:
        if len(self._kept) > _KEPT:
            self._kept, self._stride = self._kept[::2], self._stride * 2
        self._seen += 1
        return (self._seen - 1) % self._stride == 0

    def add(self, caption: str, picture: Image) -> None:
        small = annotate(picture, "", longest_side=LONGEST_SIDE)
        _, jpeg = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, _QUALITY))
        self._kept.append(Sample(caption, jpeg.tobytes()))

    def samples(self) -> list[Sample]:
        """The middle one of each sixth."""
        count = min(_SHOWN, len(self._kept))
        return [self._kept[(2 * at + 1) * len(self._kept) // (2 * count)] for at in range(count)]
