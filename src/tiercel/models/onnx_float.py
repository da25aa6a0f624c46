"""One part of a network as a float ONNX graph, in standard operators."""

from typing import Any

import numpy as np

from tiercel.models.graph import PATCH, Layer
from tiercel.models.model import Model
from tiercel.models.onnx_writer import OnnxWriter


def float_graph(model: Model, part: str) -> bytes:
    """Inputs and outputs are named after their layers, channels last. The patch is uint8."""
    graph, writer = model.graph, OnnxWriter(part)
    maps = {}
    for name in graph.inputs_of(part):
        dtype = np.uint8 if name == PATCH else np.float32
        value = writer.add_input(name, dtype, map_shape(name, graph.channels(name)))
        if name == PATCH:
            value = writer.node("Cast", value, to=1)
        maps[name] = writer.node("Transpose", value, perm=(0, 3, 1, 2))
    for layer in graph.part(part):
        value = _operator(writer, model, layer, [maps[name] for name in layer.inputs])
        if layer.activation == "relu":
            value = writer.node("Relu", value)
        elif layer.activation == "relu6":
            value = writer.node("Clip", value, writer.constant(0), writer.constant(6))
        maps[layer.name] = value
    for name in graph.outputs_of(part):
        value = writer.node("Transpose", maps[name], perm=(0, 2, 3, 1))
        writer.add_output(name, value, np.float32, map_shape(name, graph.channels(name)))
    return writer.to_bytes()


def map_shape(name: str, channels: int) -> tuple[int | str, ...]:
    """The sides are left open, so that one session serves the template and the search patch."""
    return 1, f"{name}_height", f"{name}_width", channels


def window_attributes(layer: Layer) -> dict[str, Any]:
    attributes = {
        "kernel_shape": [layer.size] * 2,
        "strides": [layer.stride] * 2,
        "pads": [layer.padding] * 4,
    }
    return attributes | ({"dilations": [layer.dilation] * 2} if layer.weighted else {})


def crop(writer: OnnxWriter, layer: Layer, source: str, axes: tuple[int, int]) -> str:
    if not layer.margin:
        return source
    bounds = [layer.margin] * 2, [-layer.margin] * 2, axes
    return writer.node("Slice", source, *(writer.constant(each, np.int64) for each in bounds))


def _operator(writer: OnnxWriter, model: Model, layer: Layer, inputs: list[str]) -> str:
    if layer.op == "add":
        return writer.node("Add", *inputs)
    if layer.op == "crop":
        return crop(writer, layer, inputs[0], axes=(2, 3))
    if layer.op == "max_pool":
        return writer.node("MaxPool", *inputs, **window_attributes(layer))
    arrays = map(writer.constant, model.weights[layer.name])
    group = layer.channels if layer.op == "depthwise" else 1
    return writer.node("Conv", *inputs, *arrays, group=group, **window_attributes(layer))
