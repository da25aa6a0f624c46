"""A camera attached to this machine as an input."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from tiercel.errors import SourceError
from tiercel.frames.frame import DEFAULT_RATE, Frame, Stream
from tiercel.image import as_frame


@contextmanager
def open_camera(number: int) -> Iterator[Stream]:
    """Open a camera in its driver's default mode."""
    capture = cv2.VideoCapture(number)
    try:
        if not capture.isOpened():
            raise SourceError(
                "cannot open it; check that it is attached, that no other program is using it, "
                "and that you are in the 'video' group"
            )
        rate = capture.get(cv2.CAP_PROP_FPS)
        yield Stream(_frames(capture), rate if rate > 0 else DEFAULT_RATE)
    finally:
        capture.release()


def _frames(capture: cv2.VideoCapture) -> Iterator[Frame]:
    while True:
        delivered, image = capture.read()
        if not delivered:
            raise SourceError("the camera delivers no frames")
        yield Frame(as_frame(image))
