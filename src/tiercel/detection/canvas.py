"""Scale a frame, and lay it out as the network's picture."""

import threading
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.detection.layouts import Layout
from tiercel.detection.ports import Ports
from tiercel.detection.scaling import Scaling
from tiercel.executors.compile import kernel, rule
from tiercel.executors.memory import aligned_zeros
from tiercel.frames.resizing import resized
from tiercel.image import Image

_PADDING = 114  # the grey that every YOLO is trained with
# End-to-end YOLOs pick their best 300 cells, and fail if there are fewer.
_SHORTEST_PADDED_SIDE = 128


class Placement(NamedTuple):
    """Where the scaled frame lies on the canvas."""

    left: int
    top: int
    width: int
    height: int


class Canvas:
    """Each thread draws in memory of its own."""

    def __init__(self, layout: Layout, ports: Ports, scaling: Scaling, multiple: int) -> None:
        """It is padded to a `multiple` of pixels; 0 is to the whole input size."""
        self._layout, self._scaling, self._grey = layout, scaling, ports.channels == 1
        self._multiple = multiple
        if ports.picture.dtype == np.uint8:  # such a network does its own normalising
            self._levels = np.array([(1, 0)] * 3, np.float32)
        else:
            pairs = zip(layout.mean, layout.deviation, strict=True)
            self._levels = np.array([(1 / by, -mean / by) for mean, by in pairs], np.float32)
        self._own = threading.local()

    def draw(self, frame: Image) -> tuple[NDArray[np.float32], Placement]:
        """Planes that are valid until this thread draws again."""
        picture = self._scaled(frame)
        height, width = picture.shape[:2]
        across, down = (
            self._side(width, self._scaling.width),
            self._side(height, self._scaling.height),
        )
        corner = ((across - width) // 2, (down - height) // 2) if self._layout.centred else (0, 0)
        placement = Placement(*corner, width, height)
        if not hasattr(self._own, "memory"):
            self._own.memory = aligned_zeros(3 * self._scaling.width * self._scaling.height, "f4")
        planes = self._own.memory[: 3 * down * across].reshape(3, down, across)
        rows = np.ascontiguousarray(picture).reshape(height, -1)
        rows.flags.writeable = False  # as a message's pixels are, so one compiled form serves both
        _fill_planes(planes, rows, *corner, self._levels, self._layout.rgb)
        return planes, placement

    def _scaled(self, frame: Image) -> Image:
        height, width = frame.shape[:2]
        size = self._scaling.scaled_size(width, height)
        picture: cv2.typing.MatLike = frame
        if size != (width, height):
            smooth = self._layout.antialiased and size[0] <= width and size[1] <= height
            picture = resized(frame, size, cv2.INTER_AREA if smooth else cv2.INTER_LINEAR)
        if self._grey and picture.ndim == 3:
            picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if picture.ndim == 2:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        return np.asarray(picture, np.uint8)

    def _side(self, scaled: int, whole: int) -> int:
        if self._multiple <= 1:
            return scaled if self._multiple else whole
        padded = -(-scaled // self._multiple) * self._multiple
        return min(max(padded, _SHORTEST_PADDED_SIDE), whole)


@kernel
def _fill_planes(
    planes: NDArray[np.float32],
    rows: Image,
    left: int,
    top: int,
    levels: NDArray[np.float32],
    rgb: bool,
) -> None:
    """Split BGR rows into planes, each with its gain and offset, and pad around them."""
    width = rows.shape[1] // 3
    for plane in range(3):
        gain, offset = levels[plane, 0], levels[plane, 1]
        padding = np.float32(_PADDING) * gain + offset
        for y in range(planes.shape[1]):
            line = planes[plane, y]
            inside = top <= y < top + rows.shape[0]
            _fill(line[: left if inside else len(line)], padding)
            if inside:
                source = rows[y - top, (2 - plane if rgb else plane) :]
                target = line[left:]
                for x in range(width):
                    target[x] = np.float32(source[3 * x]) * gain + offset
                _fill(target[width:], padding)


@rule
def _fill(line: NDArray[np.float32], value: float) -> None:
    for x in range(len(line)):
        line[x] = value
