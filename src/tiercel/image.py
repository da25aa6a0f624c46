"""What counts as a frame: a uint8 array, BGR or grey, of bounded size."""

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import FrameError

Image = NDArray[np.uint8]

MAX_SIDE = 8192


def check_size(width: int, height: int) -> None:
    """Refuse an empty or oversized frame, before anything is allocated for it."""
    if width < 1 or height < 1:
        raise FrameError(f"the frame is empty ({width}x{height})")
    if max(width, height) > MAX_SIDE:
        raise FrameError(
            f"the frame is {width}x{height}, over the limit of {MAX_SIDE} pixels a side"
        )


def as_frame(frame: object) -> Image:
    """As `frame_view`, but contiguous."""
    return np.ascontiguousarray(frame_view(frame))


def frame_view(frame: object) -> Image:
    """Return `frame` as a (height, width) or (height, width, 3) array, without copying it."""
    if not isinstance(frame, np.ndarray):
        raise FrameError(f"a frame must be a NumPy array, not {type(frame).__name__}")
    if frame.dtype != np.uint8:
        raise FrameError(f"a frame must be uint8, not {frame.dtype}")
    if frame.ndim == 3 and frame.shape[2] == 1:
        frame = frame[:, :, 0]
    if frame.ndim < 2 or frame.shape[2:] not in ((), (3,)):
        raise FrameError(
            f"a frame must be grey (height, width) or BGR (height, width, 3), not {frame.shape}"
        )
    check_size(frame.shape[1], frame.shape[0])
    return frame
