"""A wide 3x3 convolution by Winograd's method, out of ONNX Runtime's integer operators.

The input transform is 16 depth-wise convolutions, the products are 16 dense 1x1 ones, and the
output transform is one more depth-wise convolution over each tile.
"""

import numpy as np

from tiercel.models.graph import Layer
from tiercel.models.model import Array, TileSteps, Weights
from tiercel.models.onnx_integer_ops import Coding, IntegerWriter, Map
from tiercel.models.winograd import INPUTS, OUTPUT_KERNEL, transformed_weights


def tiled_convolution(
    writer: IntegerWriter,
    layer: Layer,
    source: Map,
    weights: Weights,
    steps: TileSteps,
    result: Coding,
) -> Map:
    tiling = _Tiling(writer, source.value, layer.dilation)
    phases = Map(tiling.split(source), Coding(source.coding.step, source.coding.zero))
    coding, terms = Coding(steps.products, 128), []
    for place, weight in enumerate(transformed_weights(weights.weight)):
        # Only the tile's one plain sum has a mean; its other 15 terms are differences.
        share = np.kron(INPUTS, INPUTS)[place].sum()
        mean = None if source.coding.mean is None else share * source.coding.mean
        inputs = _transform(writer, phases, place, Coding(steps.inputs[place], 128, mean))
        # As one image, the tiles fill the kernel's registers better than as a batch.
        inputs = inputs._replace(value=tiling.reshape(inputs.value, 1, 1, -1, inputs.coding.width))
        dense = Weights(weight[:, :, None, None], np.zeros(layer.channels))
        terms.append(writer.convolution(inputs, dense, coding, depthwise=False).value)
    joined = writer.node("Concat", *terms, axis=3)
    tiles = Map(tiling.reshape(joined, -1, 4, 4, coding.width), coding)
    summing = Weights(_for_each(layer.channels, OUTPUT_KERNEL, OUTPUT_KERNEL), weights.bias)
    return Map(tiling.join(writer.convolution(tiles, summing, result, depthwise=True)), result)


def _transform(writer: IntegerWriter, phases: Map, place: int, result: Coding) -> Map:
    """One of the 16 terms of every tile. Each row of INPUTS has two taps."""
    rows = [INPUTS[index] for index in divmod(place, 4)]
    first, last = np.array([np.flatnonzero(row) for row in rows]).T
    channels = len(result.step)
    weights = Weights(_for_each(channels, *(row[row != 0] for row in rows)), np.zeros(channels))
    window = {
        "strides": [2, 2],
        "dilations": (last - first).tolist(),
        "pads": [*(1 - first).tolist(), *(last - 2).tolist()],
    }
    return writer.convolution(phases, weights, result, depthwise=True, **window)


def _for_each(channels: int, down: Array, across: Array) -> Array:
    return np.tile(np.outer(down, across), (channels, 1, 1, 1))


class _Tiling:
    """A dilated convolution is a plain one on each of the map's interleaved phases."""

    def __init__(self, writer: IntegerWriter, source: str, dilation: int) -> None:
        self._writer, self._dilation = writer, dilation
        self._side = writer.node("Shape", source, start=1, end=2)
        span = self._numbers(2 * dilation)
        rounded_up = writer.node("Add", self._side, self._numbers(2 * dilation - 1))
        self._tiles = writer.node("Div", rounded_up, span)  # along one side of one phase
        self._phase_side = writer.node("Mul", self._tiles, self._numbers(2))
        self._padded_side = writer.node("Mul", self._tiles, span)

    def split(self, source: Map) -> str:
        """From (1, side, side, channels) to a batch of phases with even sides."""
        writer, count, side = self._writer, self._dilation, self._phase_side
        extra = writer.node("Sub", self._padded_side, self._side)
        pads, zero = self._numbers(0, 0, 0, 0, 0, extra, extra, 0), source.coding.zero
        value = writer.node("Pad", source.value, pads, writer.constant(zero, np.uint8))
        value = self.reshape(value, side, count, side, count, source.coding.width)
        value = writer.node("Transpose", value, perm=(1, 3, 0, 2, 4))
        return self.reshape(value, count**2, side, side, source.coding.width)

    def join(self, tiles: Map) -> str:
        """From a batch of 2x2 tiles back to the map."""
        writer, count, width = self._writer, self._dilation, tiles.coding.width
        value = self.reshape(tiles.value, count, count, self._tiles, self._tiles, 2, 2, width)
        value = writer.node("Transpose", value, perm=(2, 4, 0, 3, 5, 1, 6))
        value = self.reshape(value, 1, self._padded_side, self._padded_side, width)
        bounds = (0, 0), (self._side, self._side), (1, 2)
        return writer.node("Slice", value, *(self._numbers(*each) for each in bounds))

    def reshape(self, value: str, *shape: int | str) -> str:
        return self._writer.node("Reshape", value, self._numbers(*shape))

    def _numbers(self, *items: int | str) -> str:
        """A vector of constants and of values that are known only when the graph runs."""
        parts = (
            item if isinstance(item, str) else self._writer.constant([item], np.int64)
            for item in items
        )
        return self._writer.node("Concat", *parts, axis=0)
