"""A run of layers that the DPU executes in one go, and which becomes one xmodel."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tiercel.executors.kv260.dpu import Ports, Tensor
from tiercel.models.graph import MAX_LAYERS, Layer, check_name, check_number, require
from tiercel.models.model import DpuForm, Weights, check_array

Shape = tuple[int, ...]  # height, width, channels

# From Vitis AI 2.5's description of the DPUCZDX8G_ISA1_B4096, and its user guide.
MAX_CHANNELS = 4096
_BANK_DEPTH, _BANK_WIDTH = 2048, 16
_MAX_CONVOLUTION, _MAX_CONVOLUTION_STRIDE = 16, 8
_MAX_WINDOW, _MAX_WINDOW_PADDING = 256, 15  # of a pool or a depth-wise convolution
_ACTIVATIONS = {
    "conv": ("relu", "relu6", "leaky"),
    "depthwise": ("relu", "relu6"),
    "add": ("relu",),
    **dict.fromkeys(("max_pool", "concat", "upsample", "hard_swish"), ()),
}
_MAX_SIDE, _MAX_VALUES = 8192, 1 << 30  # our own bounds, on a map and on all of them


@dataclass(frozen=True)
class DpuLayer(Layer):
    """Has a detector's operators too. An `upsample` repeats each pixel `stride` times each way."""

    def __post_init__(self) -> None:
        check_name(self.name)
        known = self.op in _ACTIVATIONS and self.activation in ("none", *_ACTIVATIONS[self.op])
        require(
            known, f"the DPU cannot run {self.name}: it has no {self.op} with {self.activation}"
        )

    @property
    def selects(self) -> bool:
        return self.op in ("max_pool", "concat", "upsample")

    def output_shape(self, shapes: Mapping[str, Shape]) -> Shape:
        """Or `SettingError`, with the limit that the layer breaks."""
        sources = [shapes[name] for name in self.inputs]
        *sides, channels = sources[0]
        self._check_limits(channels)
        if self.op == "concat":
            fits = all(list(each[:2]) == sides for each in sources)
            channels = sum(each[2] for each in sources)
        else:
            fits = sources == sources[:1] * (2 if self.op == "add" else 1)
        fits &= self.op == "conv" or channels == self.channels
        require(fits, f"{self.name} does not fit its inputs")
        if self.op == "upsample":
            return (*(side * self.stride for side in sides), channels)
        if self.weighted or self.op == "max_pool":
            sides = [self.window_count(side) for side in sides]
        return (*sides, self.channels)

    def _check_limits(self, channels: int) -> None:
        def limit(what: str, value: int, low: int, high: int) -> None:
            check_number(f"the DPU cannot run {self.name}: its {what}", value, low, high)

        dense = self.op == "conv"
        limit("channels", self.channels, 1, MAX_CHANNELS)
        limit("kernel size", self.size, 1, _MAX_CONVOLUTION if dense else _MAX_WINDOW)
        limit("stride", self.stride, 1, _MAX_CONVOLUTION_STRIDE if dense else _MAX_WINDOW)
        limit("dilation", self.dilation, 1, MAX_CHANNELS if self.weighted else 1)
        limit("dilation times input channels", self.dilation * channels, 1, MAX_CHANNELS)
        reach = (self.size - 1) * self.dilation
        limit("padding", self.padding, 0, reach if dense else min(reach, _MAX_WINDOW_PADDING))
        if self.weighted:
            words = self.size**2 * (math.ceil(channels / _BANK_WIDTH) if dense else 1)
            limit("words of 16 weights for one output", words, 1, _BANK_DEPTH)


def map_shapes(inputs: Mapping[str, Shape], layers: tuple[DpuLayer, ...]) -> dict[str, Shape]:
    """Also checks the layers against the DPU's limits."""
    require(len(layers) <= 2 * MAX_LAYERS, f"it has over {2 * MAX_LAYERS} layers")
    shapes = dict(inputs)
    for layer in layers:
        require(layer.inputs and layer.name not in shapes, f"{layer.name} is out of place")
        shapes[layer.name] = layer.output_shape(shapes)
    for name, shape in shapes.items():
        check_name(name)
        require(len(shape) == 3, f"{name} is not a map")
        for side in shape:
            check_number(f"a side of {name}", side, 1, _MAX_SIDE)
    require(sum(map(math.prod, shapes.values())) <= _MAX_VALUES, "its maps are too large")
    return shapes


@dataclass(frozen=True)
class Program:
    """An instance that exists is within the DPU's limits."""

    name: str
    inputs: Mapping[str, Shape]
    layers: tuple[DpuLayer, ...]
    outputs: tuple[str, ...]
    form: DpuForm

    def __post_init__(self) -> None:
        check_name(self.name)
        shapes = self.shapes
        read = {name for layer in self.layers for name in layer.inputs}
        ends = [name for name in shapes if name not in read]
        # The compiler takes for an output whatever nothing reads.
        require(sorted(self.outputs) == sorted(ends), f"{self.name} must give only its last maps")
        self.form.check(self.layers)
        for layer in self.layers:
            if layer.weighted:
                weight, bias = self.form.weights[layer.name]
                depth = 1 if layer.op == "depthwise" else shapes[layer.inputs[0]][2]
                shape = layer.channels, depth, layer.size, layer.size
                check_array(layer.name, weight, shape, np.int8)
                check_array(layer.name, bias, shape[:1], np.int8)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return map_shapes(self.inputs, self.layers)

    @property
    def ports(self) -> Ports:
        sides = self.inputs, self.outputs
        return Ports(*({name: self._tensor(name) for name in side} for side in sides))

    @property
    def weights(self) -> dict[str, Weights]:
        return {each.name: self.form.weights[each.name] for each in self.layers if each.weighted}

    @property
    def manifest(self) -> dict[str, Any]:
        """All but its weights, for JSON."""
        arrays = [f"{name}.{each}" for name in self.weights for each in ("weight", "bias")]
        return {
            "name": self.name,
            "inputs": dict(self.inputs),
            "layers": [dataclasses.asdict(layer) for layer in self.layers],
            "outputs": self.outputs,
            "fix_points": {name: self.form.fix_points[name] for name in [*self.shapes, *arrays]},
        }

    @cached_property
    def tag(self) -> str:
        """A digest of all that it computes. It ends its tensors' names, which compiling keeps."""
        digest = hashlib.sha256(json.dumps(self.manifest, sort_keys=True).encode())
        for weight, bias in self.weights.values():
            digest.update(weight.tobytes() + bias.tobytes())
        return digest.hexdigest()[:16]

    def _tensor(self, name: str) -> Tensor:
        return Tensor(self.shapes[name], self.form.fix_points[name])


def needed(layers: list[DpuLayer], outputs: tuple[str, ...]) -> tuple[DpuLayer, ...]:
    """Those layers on which the outputs depend."""
    wanted = set(outputs)
    for layer in reversed(layers):
        if layer.name in wanted:
            wanted.update(layer.inputs)
    return tuple(layer for layer in layers if layer.name in wanted)
