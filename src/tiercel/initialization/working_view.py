"""Between a camera's frames and the grey image that is worked on: pixels, and rays through them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel
from tiercel.frames.calibration import Camera
from tiercel.image import Image

_GRID_STEP = 8  # interpolation between rays this far apart errs by about 8 / focal pixels


class WorkingView:
    """A camera's frames, halved until they are small enough."""

    def __init__(self, camera: Camera, width: int, height: int, max_megapixels: float) -> None:
        self.frame_size = width, height
        self.scale = 1
        while width * height > max_megapixels * 1e6 * self.scale**2:
            self.scale *= 2
        self.width, self.height = max(width // self.scale, 1), max(height // self.scale, 1)
        self.focal = camera.focal / self.scale
        axes = (np.arange(side // _GRID_STEP + 2) for side in (self.width, self.height))
        nodes = np.stack(np.meshgrid(*axes), axis=-1) * _GRID_STEP
        rays = camera.bearings(self.frame_pixels(nodes.astype(np.float32)))
        self._grid = np.ascontiguousarray(rays.reshape(*nodes.shape[:2], 3), np.float32)

    def grey(self, frame: Image) -> Image:
        """May be a view of `frame`."""
        image: cv2.typing.MatLike = frame[: self.height * self.scale, : self.width * self.scale]
        if image.ndim == 3:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        # Halving has a fast path, which also averages away what would alias.
        for remaining in reversed(range(self.scale.bit_length() - 1)):
            image = cv2.resize(image, (self.width << remaining, self.height << remaining))
        return np.asarray(image, np.uint8)

    def frame_pixels(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(pixels * self.scale + (self.scale - 1) / 2, np.float32)

    def rays(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Unit vectors (..., 3) through pixels (..., 2), which must lie in the working image."""
        rays = np.empty((*pixels.shape[:-1], 3), np.float32)
        _interpolate(self._grid, np.ascontiguousarray(pixels).reshape(-1, 2), rays.reshape(-1, 3))
        return rays


@kernel
def _interpolate(
    grid: NDArray[np.float32], pixels: NDArray[np.float32], rays: NDArray[np.float32]
) -> None:
    for index in range(len(pixels)):
        x, y = pixels[index, 0] / _GRID_STEP, pixels[index, 1] / _GRID_STEP
        column, row = int(x), int(y)
        x, y, square = x - column, y - row, 0.0
        for axis in range(3):
            above = grid[row, column, axis] * (1 - x) + grid[row, column + 1, axis] * x
            below = grid[row + 1, column, axis] * (1 - x) + grid[row + 1, column + 1, axis] * x
            rays[index, axis] = value = above * (1 - y) + below * y
            square += value * value
        shrink = 1 / np.sqrt(square)
        for axis in range(3):
            rays[index, axis] *= shrink
