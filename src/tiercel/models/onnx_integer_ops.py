"""ONNX Runtime's integer convolutions, given real weights.

Maps are uint8 with channels last. Each channel's own step is folded into the weights on either
side of it, so the operators see a scale of 1. Weights are rounded here, a scale to each output.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from tiercel.models.model import Array, Weights
from tiercel.models.onnx_writer import RUNTIME_DOMAIN, OnnxWriter
from tiercel.models.sessions import open_session

_CHANNEL_BLOCK = 16  # the fast kernels take only multiples of this
_MAX_BIAS = 1 << 30


class Coding(NamedTuple):
    """A channel's real value is (integer - zero) * step."""

    step: Array
    zero: int
    mean: Array | None = None

    @property
    def width(self) -> int:
        """The channels stored. Those of a patch are left as they come."""
        channels = len(self.step)
        return channels if channels <= 3 else channels + -channels % _CHANNEL_BLOCK


class Map(NamedTuple):
    """A value in the graph, and what its integers mean."""

    value: str
    coding: Coding


class IntegerWriter(OnnxWriter):
    """Both kinds of weight give the same result; `signed_weights` are the faster."""

    def __init__(self, name: str, signed_weights: bool) -> None:
        super().__init__(name)
        self._signed_weights = signed_weights

    def unit_scale(self, coding: Coding) -> tuple[str, str]:
        """The scale and zero point that an operator is given for such a map."""
        return self.constant(1), self.constant(coding.zero, np.uint8)

    def convolution(
        self, source: Map, weights: Weights, result: Coding, *, depthwise: bool, **window: Any
    ) -> Map:
        weight, units, bias = _rounded(weights, source.coding, depthwise)
        width = result.width
        value = self.node(
            "QLinearConv",
            *(source.value, *self.unit_scale(source.coding)),
            self._stored(padded(weight, width, 1 if depthwise else source.coding.width)),
            self.constant(padded(units / result.step, width, fill=1)),
            self._stored(np.zeros((), np.int8)),
            *self.unit_scale(result),
            self.constant(padded(np.rint(bias / units), width), np.int32),
            domain=RUNTIME_DOMAIN,
            channels_last=1,
            group=width if depthwise else 1,
            **window,
        )
        return Map(value, result)

    def prediction(self, source: Map, weights: Weights) -> str:
        """A 1x1 convolution whose sums are not rounded: eight bits would make boxes jitter."""
        weight, units, bias = _rounded(weights, source.coding, depthwise=False)
        scale, zero = self.unit_scale(source.coding)
        return self.node(
            "MatMulIntegerToFloat",
            source.value,
            self._stored(padded(weight[:, :, 0, 0].T, source.coding.width)),
            *(scale, self.constant(units), zero, self._stored(np.zeros(len(units), np.int8))),
            self.constant(bias),
            domain=RUNTIME_DOMAIN,
        )

    def _stored(self, weight: Array) -> str:
        if self._signed_weights:
            return self.constant(weight, np.int8)
        return self.constant(weight.astype(np.int16) + 128, np.uint8)


@functools.cache
def signed_weights_are_exact() -> bool:
    """x86 CPUs without VNNI add pairs of uint8 by int8 products in 16 bits, which saturates."""
    writer, width = IntegerWriter("probe", signed_weights=True), 4 * _CHANNEL_BLOCK
    bright, coding = np.full((1, 1, 1, width), 250, np.uint8), Coding(np.ones(width), 0)
    source = Map(writer.add_input("bright", np.uint8, bright.shape), coding)
    averaging = Weights(np.full((width, width, 1, 1), 1 / width), np.zeros(width))
    mean = writer.convolution(source, averaging, coding, depthwise=False)
    writer.add_output("mean", mean.value, np.uint8, bright.shape)
    (result,) = open_session(writer.to_bytes(), threads=1).run(None, {"bright": bright})
    return np.array_equal(result, bright)


def padded(values: Array, *lengths: int, fill: float = 0) -> Array:
    """Lengthen the first axes."""
    result = np.full((*lengths, *values.shape[len(lengths) :]), fill, values.dtype)
    result[tuple(map(slice, values.shape))] = values
    return result


def _rounded(weights: Weights, source: Coding, depthwise: bool) -> tuple[Array, Array, Array]:
    """The int8 weights, what one unit of each output's sum is worth, and the bias."""
    along_inputs = (-1, 1, 1, 1) if depthwise else (-1, 1, 1)
    weight = np.multiply(weights.weight, source.step.reshape(along_inputs), dtype=np.float32)
    bias = np.asarray(weights.bias, np.float32)
    units = np.maximum(np.abs(weight).max(axis=(1, 2, 3)) / 127, np.abs(bias) / _MAX_BIAS)
    units = np.maximum(units, np.float32(1e-30))
    weight /= units.reshape(-1, 1, 1, 1)
    integers = np.rint(weight).astype(np.int8)
    if source.mean is not None:
        # The bias gives back what rounding takes from the mean output.
        weight -= integers
        weight *= (source.mean / source.step).reshape(along_inputs)
        bias = bias + weight.sum(axis=(1, 2, 3)) * units
    return integers, units, bias
