"""What a network's inputs are for, and the tensors that they are given."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tiercel.detection.network import Port, Tensors
from tiercel.models.errors import ModelError

MASK = "pixel_mask"
SIZES = "orig_target_sizes"
_COLOURS = (1, 3)


class Ports:
    """One picture, channels first or last, and the further inputs that some DETRs have."""

    def __init__(self, inputs: Sequence[Port]) -> None:
        self.extras = {port.name: port for port in inputs if port.name in (MASK, SIZES)}
        others = [port for port in inputs if port.name not in self.extras]
        if len(others) != 1 or len(others[0].shape) != 4:
            found = ", ".join(f"{port.name} {list(port.shape)}" for port in inputs) or "nothing"
            raise ModelError(
                f"it takes {found}; a detector takes one batch of pictures, "
                f"and perhaps {MASK} or {SIZES}"
            )
        self.picture = others[0]
        batch, *sides = self.picture.shape
        self._channels_last = sides[0] not in _COLOURS and sides[2] in _COLOURS
        channels, height, width = (sides[2], *sides[:2]) if self._channels_last else sides
        self._batch, self.channels = batch or 1, channels or 3
        self.fixed_sides = width, height
        self.side_axes = (1, 2) if self._channels_last else (2, 3)
        if self.channels not in _COLOURS:
            raise ModelError(f"it takes {self.channels} channels, but frames have 1 or 3")
        if self.picture.dtype not in (np.float32, np.float16, np.uint8):
            raise ModelError(f"it takes {self.picture.dtype} pixels, not floats or uint8")

    def tensors(self, planes: NDArray[np.float32]) -> Tensors:
        """The inputs for a (3, height, width) picture, which is not copied if it suits as it is."""
        _, height, width = planes.shape
        picture = planes[None, : self.channels]
        if self._channels_last:
            picture = picture.transpose(0, 2, 3, 1)
        if self._batch > 1:
            picture = picture.repeat(self._batch, axis=0)
        tensors: Tensors = {self.picture.name: np.ascontiguousarray(picture, self.picture.dtype)}
        if mask := self.extras.get(MASK):
            # DETRs are given no padding. Some exports fix the mask's size apart from the picture's.
            sides = zip(mask.shape, (self._batch, height, width), strict=False)
            tensors[MASK] = np.ones([fixed or side for fixed, side in sides], mask.dtype)
        if sizes := self.extras.get(SIZES):
            tensors[SIZES] = np.array([(width, height)] * self._batch, sizes.dtype)
        return tensors
