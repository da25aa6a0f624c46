"""The mixture model on a GPU: the pixel rule in one thread for each pixel.

Every field of every slot is a plane, so that a warp reads consecutive addresses. The planes stay
on the device; only frames, masks and backgrounds cross.
"""

import numba
import numpy as np
from numba import cuda

from tiercel.executors.compile import rule
from tiercel.executors.cuda_kernel import cuda_kernel, type_of
from tiercel.executors.cuda_stream import DeviceArray, Mirror, Stream
from tiercel.executors.lanes import load, store
from tiercel.executors.threads import run_in_parts
from tiercel.foreground.pixel_rule import (
    MODES,
    Constants,
    Place,
    background_colour,
    slots_at,
    update,
)
from tiercel.image import Image

_PLANE_ALIGNMENT = 64  # elements: a whole memory transaction at either precision
_SMALLEST_COPY = 2**20  # bytes; less than this is not worth waking a thread
_ZERO = np.float32(0)

_BYTES = numba.uint8[::1]
_MODELS = [(state[::1], _BYTES, numba.int64) for state in (numba.float32, numba.uint16)]
_CONSTANTS = type_of(Constants._make([_ZERO] * 10 + [True]))


class CudaMixture:
    """The state of every pixel of one frame size."""

    def __init__(self, shape: tuple[int, ...], precision: int) -> None:
        self._shape, self._pixels = shape, shape[0] * shape[1]
        channels = 3 if len(shape) == 3 else 1
        self.stream = stream = Stream("foreground segmentation")
        with stream.working():
            size = MODES * (channels + 2) * _plane_size(self._pixels)
            self._state = stream.zeros(size, np.float32 if precision == 32 else np.uint16)
            self._usage = stream.zeros(self._pixels, np.uint8)  # slots in use
            self._image = Mirror(stream, self._pixels * channels, np.uint8)
            self._mask = Mirror(stream, self._pixels, np.uint8)
        self._model = self._state, self._usage, channels

    @property
    def nbytes(self) -> int:
        return int(self._state.nbytes + self._usage.nbytes)

    def clear(self) -> None:
        with self.stream.working():
            self.stream.clear(self._state)
            self.stream.clear(self._usage)

    def update(self, frame: Image, constants: Constants) -> Image:
        pixels, pinned = frame.reshape(-1), self._image.host
        # Reaching pinned memory takes one core longer than the GPU's whole part.
        run_in_parts(
            lambda start, stop: np.copyto(pinned[start:stop], pixels[start:stop]),
            pixels.size,
            _SMALLEST_COPY,
        )
        with self.stream.working():
            self._image.upload()
            self.queue_update(self._image.device, constants)
            self._mask.download()
            self.stream.wait()
        return self._mask.host.reshape(self._shape[:2]).copy()

    def queue_update(self, frame: DeviceArray, constants: Constants) -> None:
        """The device's part alone, on a flat frame that is already there."""
        arguments = *self._model, frame, self._mask.device, constants
        self.stream.launch_over(_update_pixels, self._pixels, *arguments)

    def background(self, background_ratio: float) -> Image:
        arguments = *self._model, self._image.device, np.float32(background_ratio)
        with self.stream.working():
            self.stream.launch_over(_background_pixels, self._pixels, *arguments)
            self._image.download()
            self.stream.wait()
        return self._image.host.reshape(self._shape).copy()


@rule
def _plane_size(pixels: int) -> int:
    return (pixels + _PLANE_ALIGNMENT - 1) & -_PLANE_ALIGNMENT


@rule
def _place(state: DeviceArray, pixels: int, at: int, channels: int) -> Place:
    plane = _plane_size(pixels)
    return Place(state, at, plane + at, plane * (channels + 2), plane, channels)


@cuda_kernel(*[(*model, _BYTES, _BYTES, _CONSTANTS) for model in _MODELS])
def _update_pixels(
    state: DeviceArray,
    usage: DeviceArray,
    channels: int,
    frame: DeviceArray,
    mask: DeviceArray,
    constants: Constants,
) -> None:
    for at in range(cuda.grid(1), len(usage), cuda.gridsize(1)):
        if channels == 1:
            pixel = (load(frame, at), _ZERO, _ZERO)
        else:
            pixel = (load(frame, 3 * at), load(frame, 3 * at + 1), load(frame, 3 * at + 2))
        place = _place(state, len(usage), at, channels)
        value, usage[at] = update(place, slots_at(usage, at), pixel, constants)
        store(mask, at, value)


@cuda_kernel(*[(*model, _BYTES, numba.float32) for model in _MODELS])
def _background_pixels(
    state: DeviceArray, usage: DeviceArray, channels: int, image: DeviceArray, ratio: np.float32
) -> None:
    for at in range(cuda.grid(1), len(usage), cuda.gridsize(1)):
        place = _place(state, len(usage), at, channels)
        blue, green, red = background_colour(place, slots_at(usage, at), ratio)
        store(image, channels * at, blue)
        if channels != 1:
            store(image, 3 * at + 1, green)
            store(image, 3 * at + 2, red)
