"""A YOLO's ONNX operators as the DPU's layers, still with float weights."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from tiercel.errors import SettingError
from tiercel.models.array_layers import LEAK
from tiercel.models.dpu_program import DpuLayer, Shape, map_shapes, needed
from tiercel.models.graph import PATCH, require
from tiercel.models.model import Array, Weights

Levels = tuple[Sequence[float], Sequence[float]]  # the mean and deviation of each channel's pixels
Phase = tuple[range, range]  # some rows and columns of the picture

# Resize's ways to place and round a pixel, of those that only repeat it.
_REPEATING = {(b"asymmetric", b"floor"), (b"half_pixel", b"round_prefer_floor")}


class Body(NamedTuple):
    """Its input is plain pixels, in a border that stands for the first convolution's padding."""

    picture: Shape
    border: int
    layers: tuple[DpuLayer, ...]
    weights: Mapping[str, Weights]
    silus: frozenset[str]  # the hard swishes that take the place of one
    outputs: Mapping[str, str]  # a layer for each ONNX name


class Lowering:
    """Each method named after an operator takes a node, and gives each of its outputs a meaning."""

    def __init__(self, graph: onnx.GraphProto, size: tuple[int, int], levels: Levels) -> None:
        self._size, self._levels = size[::-1], np.array(levels, np.float64)
        self._constants = {each.name: each for each in graph.initializer}
        self._readers = Counter(name for node in graph.node for name in node.input)
        self._shapes = {
            each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
            for each in graph.value_info
        }
        self._phases: dict[str, list[Phase]] = {
            graph.input[0].name: [(range(size[1]), range(size[0]))]
        }
        self._gates: dict[str, onnx.NodeProto] = {}
        self._maps: dict[str, str] = {}
        self._layers: dict[str, DpuLayer] = {}
        self._weights: dict[str, Weights] = {}
        self._silus: set[str] = set()
        self._borders: set[int] = set()

    def lower(self, nodes: Sequence[onnx.NodeProto], ends: Sequence[str]) -> Body:
        methods: dict[str, Callable[[onnx.NodeProto], None]] = {
            **dict.fromkeys(("Relu", "LeakyRelu"), self._relu),
            **dict.fromkeys(("Sigmoid", "HardSigmoid"), self._gate),
            **dict.fromkeys(("Mul", "HardSwish"), self._swish),
            "Add": lambda node: self._joined(node, "add"),
            "Concat": self._concat,
            "Conv": self._conv,
            "MaxPool": self._max_pool,
            "Resize": self._resize,
            "Slice": self._slice,
            "Split": self._split,
        }
        for node in nodes:
            try:
                require(node.op_type in methods, "it has no such operator")
                methods[node.op_type](node)
            except SettingError as error:
                name = f"{node.op_type} {node.name or node.output[0]!r:.80}"
                raise SettingError(f"the DPU cannot run {name}: {error}") from None
        require(len(self._borders) == 1, "its first convolutions pad the picture differently")
        (border,) = self._borders
        outputs = {name: self._source(name).name for name in ends}
        layers = needed(list(self._layers.values()), tuple(outputs.values()))
        picture = (*(side + 2 * border for side in self._size), 3)
        map_shapes({PATCH: picture}, layers)
        return Body(picture, border, layers, self._weights, frozenset(self._silus), outputs)

    def _conv(self, node: onnx.NodeProto) -> None:
        weight, window = self._constant(node, 1), _window(node)
        has_bias = len(node.input) > 2 and node.input[2]
        bias = self._constant(node, 2) if has_bias else np.zeros(len(weight), np.float32)
        groups, window["size"] = _attribute(node, "group", 1), _same("kernel", weight.shape[2:])
        if node.input[0] in self._phases:
            require(groups == window["dilation"] == 1, "the first must be dense and undilated")
            source, weights = PATCH, self._on_pixels(self._phases[node.input[0]], weight, bias)
            spread = weights.weight.shape[2] // window["size"]
            self._borders.add(window["padding"] * spread)
            window = {"size": window["size"] * spread, "stride": window["stride"] * spread}
        else:
            depthwise = (groups, 1) == weight.shape[:2]
            require(groups == 1 or depthwise, "it has no groups but those of one channel")
            source, weights = self._source(node.input[0]).name, Weights(weight, bias)
        op = "conv" if groups == 1 else "depthwise"
        self._weights[self._add(node, op, [source], len(weight), **window)] = weights

    def _on_pixels(self, phases: list[Phase], weight: Array, bias: Array) -> Weights:
        """Take in the normalising, and the slices by which YOLOX turns space into depth."""
        spread = phases[0][0].step
        for phase in phases:
            even = [
                range(each.start % spread, side, spread)
                for each, side in zip(phase, self._size, strict=True)
            ]
            require(list(phase) == even, "it reads an uneven part of the picture")
        side = weight.shape[2] * spread
        whole = np.zeros((len(weight), 3, side, side))
        for (rows, columns), own in zip(phases, np.split(weight, len(phases), axis=1), strict=True):
            whole[:, :, rows.start :: spread, columns.start :: spread] += own
        mean, deviation = self._levels[:, :, None, None]
        whole /= deviation
        shifted = bias - (whole * mean).sum(axis=(1, 2, 3))
        return Weights(whole.astype(np.float32), shifted.astype(np.float32))

    def _relu(self, node: onnx.NodeProto) -> None:
        source, leaky = self._source(node.input[0]), node.op_type == "LeakyRelu"
        fits = not leaky or math.isclose(_attribute(node, "alpha", 0.01), LEAK, rel_tol=0.02)
        require(fits, "it has no slope but 0.1")
        alone = self._readers[node.input[0]] == 1 and source.activation == "none"
        require(alone, "it must be all that reads a convolution or a sum")
        self._layers[source.name] = replace(source, activation="leaky" if leaky else "relu")
        self._maps[node.output[0]] = source.name

    def _gate(self, node: onnx.NodeProto) -> None:
        line = _attribute(node, "alpha", 0.2), _attribute(node, "beta", 0.5)
        require(
            node.op_type == "Sigmoid" or np.allclose(line, (1 / 6, 0.5)), "its slope is not 1/6"
        )
        self._gates[node.output[0]] = node

    def _swish(self, node: onnx.NodeProto) -> None:
        gates = [self._gates[name] for name in node.input if name in self._gates]
        values = [name for name in node.input if name not in self._gates]
        own_gate = [gate.input[0] for gate in gates] == values
        require(
            node.op_type == "HardSwish" or own_gate, "a map may only be multiplied by its sigmoid"
        )
        source = self._source(values[0])
        name = self._add(node, "hard_swish", [source.name], source.channels)
        if gates and gates[0].op_type == "Sigmoid":
            self._silus.add(name)

    def _max_pool(self, node: onnx.NodeProto) -> None:
        source, size = (
            self._source(node.input[0]),
            _same("kernel", _attribute(node, "kernel_shape")),
        )
        window = _window(node)
        require(window["stride"] == 1 or not _attribute(node, "ceil_mode"), "it rounds sides up")
        self._add(node, "max_pool", [source.name], source.channels, size=size, **window)

    def _resize(self, node: onnx.NodeProto) -> None:
        source = self._source(node.input[0])
        way = (
            _attribute(node, "coordinate_transformation_mode", b"half_pixel"),
            _attribute(node, "nearest_mode", b"round_prefer_floor"),
        )
        before, after = (np.array(self._shapes[each[0]][2:]) for each in (node.input, node.output))
        repeats = _attribute(node, "mode", b"nearest") == b"nearest" and way in _REPEATING
        require(repeats and not (after % before).any(), "it only enlarges by repeating pixels")
        stride = _same("scale", after // before)
        self._add(node, "upsample", [source.name], source.channels, stride=stride)

    def _concat(self, node: onnx.NodeProto) -> None:
        require(_attribute(node, "axis") % 4 == 1, "it only joins channels")
        if all(name in self._phases for name in node.input):
            self._phases[node.output[0]] = [each for x in node.input for each in self._phases[x]]
        else:
            self._joined(node, "concat")

    def _joined(self, node: onnx.NodeProto, op: str) -> None:
        sources = list(map(self._source, node.input))
        channels = sum(each.channels for each in (sources if op == "concat" else sources[:1]))
        self._add(node, op, [each.name for each in sources], channels)

    def _slice(self, node: onnx.NodeProto) -> None:
        starts, stops, axes = (self._constant(node, at).tolist() for at in (1, 2, 3))
        steps = self._constant(node, 4).tolist() if len(node.input) > 4 else [1] * len(axes)
        cuts = dict(zip((axis % 4 for axis in axes), map(slice, starts, stops, steps), strict=True))
        if node.input[0] in self._phases and set(cuts) <= {2, 3}:
            down, across = (cuts.get(axis, slice(None)) for axis in (2, 3))
            phases = self._phases[node.input[0]]
            self._phases[node.output[0]] = [(each[0][down], each[1][across]) for each in phases]
        else:
            require(set(cuts) == {1}, "it only cuts the picture, or a convolution's channels")
            self._maps[node.output[0]] = self._channels(self._source(node.input[0]), cuts[1])

    def _split(self, node: onnx.NodeProto) -> None:
        require(_attribute(node, "axis", 0) % 4 == 1, "it only splits channels")
        ends = itertools.accumulate((self._shapes[name][1] for name in node.output), initial=0)
        for name, (start, stop) in zip(node.output, itertools.pairwise(ends), strict=True):
            self._maps[name] = self._channels(self._source(node.input[0]), slice(start, stop))

    def _channels(self, layer: DpuLayer, cut: slice) -> str:
        """The DPU cannot split a map, so a copy of its convolution makes only these channels."""
        require(layer.op in ("conv", "hard_swish"), "it only splits the output of a convolution")
        inputs = layer.inputs
        if layer.op == "hard_swish":
            inputs = (self._channels(self._layers[inputs[0]], cut),)
        name, channels = f"{layer.name}_{len(self._layers)}", len(range(layer.channels)[cut])
        self._layers[name] = replace(layer, name=name, inputs=inputs, channels=channels)
        if layer.weighted:
            self._weights[name] = Weights(*(each[cut] for each in self._weights[layer.name]))
        if layer.name in self._silus:
            self._silus.add(name)
        return name

    def _add(
        self, node: onnx.NodeProto, op: str, inputs: list[str], channels: int, **window: Any
    ) -> str:
        plain = "".join(each if each.isascii() and each.isalnum() else "_" for each in node.name)
        name = f"{plain.strip('_')[-50:] or op}_{len(self._layers)}"
        self._layers[name] = DpuLayer(name, "backbone", op, tuple(inputs), channels, **window)
        self._maps[node.output[0]] = name
        return name

    def _source(self, name: str) -> DpuLayer:
        require(name in self._maps, f"{name!r:.80} is a constant, a sigmoid or the bare picture")
        return self._layers[self._maps[name]]

    def _constant(self, node: onnx.NodeProto, at: int) -> Array:
        given = len(node.input) > at and node.input[at] in self._constants
        require(given, f"its input {at} is not a constant")
        return onnx.numpy_helper.to_array(self._constants[node.input[at]])


def _attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(found, default)


def _window(node: onnx.NodeProto) -> dict[str, int]:
    require(_attribute(node, "auto_pad", b"NOTSET") == b"NOTSET", "its padding is not explicit")
    return {
        "stride": _same("stride", _attribute(node, "strides", [1])),
        "padding": _same("padding", _attribute(node, "pads", [0])),
        "dilation": _same("dilation", _attribute(node, "dilations", [1])),
    }


def _same(what: str, values: Sequence[int] | Array) -> int:
    require(len(set(values)) == 1, f"its {what} must be the same on every side")
    return int(values[0])
