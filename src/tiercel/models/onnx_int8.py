"""One part of a network as an int8 graph for ONNX Runtime's CPU kernels."""

import numpy as np

from tiercel.models.graph import SHARED_PARTS, Layer
from tiercel.models.model import Int8Form, Model
from tiercel.models.onnx_float import crop, map_shape, window_attributes
from tiercel.models.onnx_integer_ops import (
    Coding,
    IntegerWriter,
    Map,
    padded,
    signed_weights_are_exact,
)
from tiercel.models.onnx_winograd import tiled_convolution
from tiercel.models.onnx_writer import RUNTIME_DOMAIN


def int8_graph(model: Model, part: str) -> bytes:
    """Maps are uint8, but for `cls`, `loc` and those that enter or leave the correlation."""
    assert model.int8 is not None
    return _Part(model, model.int8, part).writer.to_bytes()


class _Part:
    def __init__(self, model: Model, form: Int8Form, part: str) -> None:
        self._weights, self._graph, self._form, self._part = model.weights, model.graph, form, part
        self.writer = writer = IntegerWriter(part, signed_weights_are_exact())
        maps = {name: self._enter(name) for name in model.graph.inputs_of(part)}
        for layer in model.graph.part(part):
            inputs = [maps[name] for name in layer.inputs]
            if layer.name in model.graph.outputs:
                value = writer.prediction(inputs[0], model.weights[layer.name])
                shape = map_shape(layer.name, layer.channels)
                writer.add_output(layer.name, value, np.float32, shape)
            else:
                maps[layer.name] = self._operator(layer, inputs)
        for name in model.graph.outputs_of(part):
            if name in maps:
                self._leave(name, maps[name])

    def _coding(self, name: str) -> Coding:
        step, mean = self._form.scales[name]
        return Coding(step, 128 if self._graph.signed(name) else 0, mean)

    def _enter(self, name: str) -> Map:
        writer, coding = self.writer, self._coding(name)
        shape = map_shape(name, coding.width)
        if self._part != "predict":
            return Map(writer.add_input(name, np.uint8, shape), coding)
        value = writer.add_input(name, np.float32, shape)
        return Map(writer.node("QuantizeLinear", value, *writer.unit_scale(coding)), coding)

    def _leave(self, name: str, source: Map) -> None:
        writer, (value, coding) = self.writer, source
        if self._part not in SHARED_PARTS:
            value = writer.node("DequantizeLinear", value, *writer.unit_scale(coding))
        if self._part == "kernel":
            # With this gain, the correlation comes out in its own steps.
            layer = next(each for each in self._graph.part("correlation") if name in each.inputs)
            search, result = (self._coding(each).step for each in (layer.inputs[0], layer.name))
            gain = padded(search * coding.step / result, coding.width)
            value = writer.node("Mul", value, writer.constant(gain))
        dtype = np.uint8 if self._part in SHARED_PARTS else np.float32
        writer.add_output(name, value, dtype, map_shape(name, coding.width))

    def _operator(self, layer: Layer, inputs: list[Map]) -> Map:
        """Saturation does the work of ReLU and of ReLU6, whose steps reach no further than 6."""
        writer, source, result = self.writer, inputs[0], self._coding(layer.name)
        window = window_attributes(layer)
        if layer.op == "crop":
            return Map(crop(writer, layer, source.value, axes=(1, 2)), result)
        if layer.op == "max_pool":
            pooled = writer.node("NhwcMaxPool", source.value, domain=RUNTIME_DOMAIN, **window)
            return Map(pooled, result)
        if layer.op == "add":
            first, second, total = (
                (writer.constant(each.step[0]), writer.constant(each.zero, np.uint8))
                for each in (source.coding, inputs[1].coding, result)
            )
            operands = source.value, *first, inputs[1].value, *second, *total
            return Map(writer.node("QLinearAdd", *operands, domain=RUNTIME_DOMAIN), result)
        weights = self._weights[layer.name]
        if steps := self._form.tiles.get(layer.name):
            return tiled_convolution(writer, layer, source, weights, steps, result)
        depthwise = layer.op == "depthwise"
        return writer.convolution(source, weights, result, depthwise=depthwise, **window)
