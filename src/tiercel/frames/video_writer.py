"""Writes an .mp4 that browsers play."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
import cv2
import numpy as np

from tiercel.errors import OutputError
from tiercel.frames.resizing import resized
from tiercel.image import Image, as_frame

_BT601 = 6  # OpenCV's YUV; players assume another matrix for large pictures unless told


class VideoWriter:
    """H.264 in yuv420p. The first frame sets the size, rounded up to even."""

    def __init__(self, path: str | os.PathLike[str], rate: float, bit_rate: int = 0) -> None:
        if not (math.isfinite(rate) and rate > 0):
            raise OutputError(f"cannot write {path}: the rate must be positive, not {rate}")
        self._path = path
        self._size: tuple[int, int] | None = None
        self._count = 0
        self._closed = False
        quality = {"b": str(bit_rate)} if bit_rate else {"crf": "20"}
        with self._explained():
            self._container = av.open(
                f"file:{path}", "w", format="mp4", options={"movflags": "+faststart"}
            )
            self._video = self._container.add_stream(
                "libx264",
                rate=Fraction(min(max(rate, 0.001), 10_000)).limit_denominator(1001),
                options={"preset": "veryfast", **quality},
            )

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            self.close()
        except OutputError:
            if error_type is None:  # otherwise it would hide the error that stopped the writing
                raise

    def write(self, image: Image) -> None:
        if self._closed:
            raise OutputError(f"cannot write {self._path}: it is closed")
        image = as_frame(image)
        if self._size is None:
            self._size = width, height = image.shape[1], image.shape[0]
            codec = self._video.codec_context
            codec.width, codec.height = width + width % 2, height + height % 2
            codec.pix_fmt, codec.colorspace = "yuv420p", _BT601
        picture = av.VideoFrame.from_ndarray(_planes(_fitted(image, *self._size)), "yuv420p")
        picture.pts = self._count
        with self._explained():
            self._container.mux(self._video.encode(picture))
        self._count += 1

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with self._explained(), self._container:
            if not self._count:
                raise OutputError(f"cannot write {self._path}: there were no frames")
            self._container.mux(self._video.encode(None))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise OutputError(f"cannot write {self._path}: {error.strerror}") from error


def _fitted(image: Image, width: int, height: int) -> Image:
    """Scale to fit, keeping the shape, between black bars."""
    if image.shape[:2] == (height, width):
        return image
    scale = min(width / image.shape[1], height / image.shape[0])
    rows, columns = (max(1, round(side * scale)) for side in image.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas = np.zeros((height, width, *image.shape[2:]), np.uint8)
    canvas[top : top + rows, left : left + columns] = resized(
        image, (columns, rows), cv2.INTER_AREA
    )
    return canvas


def _planes(image: Image) -> Image:
    color = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image
    odd_height, odd_width = (side % 2 for side in image.shape[:2])
    if odd_height or odd_width:
        color = cv2.copyMakeBorder(color, 0, odd_height, 0, odd_width, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.cvtColor(color, cv2.COLOR_BGR2YUV_I420), np.uint8)
