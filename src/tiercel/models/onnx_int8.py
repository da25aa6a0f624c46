"""One part of a network as an int8 graph for ONNX Runtime's CPU kernels.

Maps are uint8 with channels last. Each channel's own step is folded into the weights on either
side of it, so the operators see a scale of 1. Weights are rounded here, a scale to each output.
"""

import functools
from collections.abc import Mapping

import numpy as np

from tiercel.models.graph import PATCH, Layer
from tiercel.models.model import Array, Model, Scale
from tiercel.models.onnx_float import crop, map_shape, window_attributes
from tiercel.models.onnx_writer import RUNTIME_DOMAIN, OnnxWriter
from tiercel.models.sessions import open_session

_CHANNEL_BLOCK = 16  # the fast kernels take only multiples of this
_MAX_BIAS = 1 << 30


def int8_graph(model: Model, part: str, *, signed_weights: bool | None = None) -> bytes:
    """Maps that enter or leave the correlation are float32, and so are `cls` and `loc`.

    Both kinds of weight give the same result. The default is the faster one that is exact here.
    """
    signed = signed_weights_are_exact() if signed_weights is None else signed_weights
    return _Int8Part(model, model.scales or {}, part, signed).to_bytes()


@functools.cache
def signed_weights_are_exact() -> bool:
    """x86 CPUs without VNNI add pairs of uint8 by int8 products in 16 bits, which saturates."""
    writer, width = OnnxWriter("probe"), 4 * _CHANNEL_BLOCK
    shape = 1, 1, 1, width
    one, zero = writer.constant(1), writer.constant(0, np.uint8)
    weights = writer.constant(np.full((width, width, 1, 1), 127), np.int8)
    operands = weights, writer.constant(1 / (127 * width)), writer.constant(0, np.int8)
    inputs = writer.add_input("bright", np.uint8, shape), one, zero, *operands, one, zero
    mean = writer.node("QLinearConv", *inputs, domain=RUNTIME_DOMAIN, channels_last=1)
    writer.add_output("mean", mean, np.uint8, shape)
    bright = np.full(shape, 250, np.uint8)
    (result,) = open_session(writer.to_bytes(), threads=1).run(None, {"bright": bright})
    return np.array_equal(result, bright)


class _Int8Part(OnnxWriter):
    def __init__(self, model: Model, scales: Mapping[str, Scale], part: str, signed: bool) -> None:
        super().__init__(part)
        self._model, self._layers, self._scales, self._signed = model, model.graph, scales, signed
        self._one = self.constant(1)
        maps = {name: self._enter(name, part) for name in model.graph.inputs_of(part)}
        for layer in model.graph.part(part):
            maps[layer.name] = self._operator(layer, [maps[name] for name in layer.inputs])
        for name in model.graph.outputs_of(part):
            self._leave(name, maps[name], part)

    def _width(self, name: str) -> int:
        channels = self._layers.channels(name)
        if self._layers.origin(name) == PATCH or name in self._layers.outputs:
            return channels
        return channels + -channels % _CHANNEL_BLOCK

    def _zero(self, name: str) -> str:
        return self.constant(128 if self._layers.signed(name) else 0, np.uint8)

    def _enter(self, name: str, part: str) -> str:
        shape = map_shape(name, self._width(name))
        if part != "predict":
            return self.add_input(name, np.uint8, shape)
        value = self.add_input(name, np.float32, shape)
        return self.node("QuantizeLinear", value, self._one, self._zero(name))

    def _leave(self, name: str, value: str, part: str) -> None:
        if part in ("search", "kernel"):
            value = self.node("DequantizeLinear", value, self._one, self._zero(name))
        if part == "kernel":
            # With this gain, the correlation comes out in its own steps.
            (layer,) = (each for each in self._layers.part("correlation") if name in each.inputs)
            search, kernel, result = (self._scales[n].step for n in (*layer.inputs, layer.name))
            gain = _padded(search * kernel / result, self._width(name))
            value = self.node("Mul", value, self.constant(gain))
        dtype = np.uint8 if part in ("backbone", "neck") else np.float32
        self.add_output(name, value, dtype, map_shape(name, self._width(name)))

    def _operator(self, layer: Layer, inputs: list[str]) -> str:
        if layer.op == "crop":
            return crop(self, layer, inputs[0], axes=(1, 2))
        if layer.op == "max_pool":
            window = window_attributes(layer)
            return self.node("NhwcMaxPool", *inputs, domain=RUNTIME_DOMAIN, **window)
        if layer.op == "add":
            first, second, total = (
                (self.constant(self._scales[name].step[0]), self._zero(name))
                for name in (*layer.inputs, layer.name)
            )
            operands = inputs[0], *first, inputs[1], *second, *total
            return self.node("QLinearAdd", *operands, domain=RUNTIME_DOMAIN)
        if layer.name in self._layers.outputs:
            return self._prediction(layer, inputs[0])
        return self._convolution(layer, inputs[0])

    def _convolution(self, layer: Layer, source: str) -> str:
        """Saturation does the work of ReLU and of ReLU6, whose steps reach no further than 6."""
        weight, units, bias = self._rounded(layer)
        return self.node(
            "QLinearConv",
            *(source, self._one, self._zero(layer.inputs[0])),
            self._stored(weight),
            self.constant(_padded(units / self._scales[layer.name].step, len(weight), fill=1)),
            self._stored(np.zeros((), np.int8)),
            *(self._one, self._zero(layer.name)),
            self.constant(_padded(np.rint(bias / units), len(weight)), np.int32),
            domain=RUNTIME_DOMAIN,
            channels_last=1,
            group=len(weight) if layer.op == "depthwise" else 1,
            **window_attributes(layer),
        )

    def _prediction(self, layer: Layer, source: str) -> str:
        """The last sums are not rounded: eight bits would make boxes jitter."""
        weight, units, bias = self._rounded(layer)
        return self.node(
            "MatMulIntegerToFloat",
            *(source, self._stored(weight[:, :, 0, 0].T), self._one, self.constant(units)),
            self._zero(layer.inputs[0]),
            self._stored(np.zeros(len(units), np.int8)),
            self.constant(bias),
            domain=RUNTIME_DOMAIN,
        )

    def _rounded(self, layer: Layer) -> tuple[Array, Array, Array]:
        """The padded int8 weights, what one unit of each output's sum is worth, and the bias."""
        weight, bias = (np.asarray(each, np.float32) for each in self._model.weights[layer.name])
        step, mean = self._scales[layer.inputs[0]]
        along_inputs = (-1, 1, 1, 1) if layer.op == "depthwise" else (-1, 1, 1)
        weight = weight * step.reshape(along_inputs)
        units = np.maximum(np.abs(weight).max(axis=(1, 2, 3)) / 127, np.abs(bias) / _MAX_BIAS)
        units = np.maximum(units, np.float32(1e-30))
        weight /= units.reshape(-1, 1, 1, 1)
        rounded = np.rint(weight)
        weight -= rounded
        weight *= (mean / step).reshape(along_inputs)
        bias = bias + weight.sum(axis=(1, 2, 3)) * units  # what rounding takes from the mean
        inputs = 1 if layer.op == "depthwise" else self._width(layer.inputs[0])
        padded = np.zeros((self._width(layer.name), inputs, layer.size, layer.size), np.int8)
        padded[: weight.shape[0], : weight.shape[1]] = rounded
        return padded, units, bias

    def _stored(self, weight: Array) -> str:
        if self._signed:
            return self.constant(weight, np.int8)
        return self.constant(weight.astype(np.int16) + 128, np.uint8)


def _padded(values: Array, length: int, fill: float = 0) -> Array:
    return np.pad(values, (0, length - len(values)), constant_values=fill)
