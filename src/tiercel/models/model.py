"""What a model file holds. An instance that exists is consistent."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.models.graph import PATCH, Graph, Layer, check_number, require

Array = NDArray[Any]

PRECISIONS = ("float", "int8", "dpu")

# The shifts that the DPU's compiler accepts, narrowed to what every Vitis AI release allows.
MAX_OUTPUT_SHIFT = 16
MAX_BIAS_SHIFT = 15
MAX_ADD_SHIFT = 7
RELU6_FIX_POINT = 5  # from here on 6 lies beyond 127, so ReLU6 is ReLU with saturation
GATE_FIX_POINT = 7  # of the hard sigmoid by which a hard swish multiplies
MAX_SWISH_SHIFT = 15
SWISH_FIX_POINTS = -7, 24  # of its input
DPU_PATCH_OFFSET = 128  # taken from each pixel, so that int8 holds it exactly

_MAX_KERNEL_SIDE = 16


@dataclass(frozen=True)
class TrackingConstants:
    """What a tracker must know to use one network. Sizes are in pixels of its patches."""

    template_size: int
    search_size: int
    stride: int
    anchors: tuple[tuple[float, float], ...]  # widths and heights
    penalty_k: float
    window: float
    lr: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "anchors", tuple(tuple(anchor) for anchor in self.anchors))
        check_number("template_size", self.template_size, 8, 512)
        check_number("search_size", self.search_size, self.template_size, 1024)
        check_number("stride", self.stride, 1, 64)
        check_number("penalty_k", self.penalty_k, 0.0, 10.0)
        check_number("window", self.window, 0.0, 1.0)
        check_number("lr", self.lr, 0.0, 1.0)
        require({len(each) for each in self.anchors} == {2}, "an anchor is a width and a height")
        for side in sum(self.anchors, ()):
            check_number("an anchor's side", side, 1.0, 1024.0)


class Weights(NamedTuple):
    """A convolution's arrays, with its batch norm folded in."""

    weight: Array
    bias: Array


class Scale(NamedTuple):
    """For each channel of a map in the CPU's int8 form: one unit's worth, and the mean value."""

    step: Array
    mean: Array


class TileSteps(NamedTuple):
    """The steps inside a convolution that the CPU's int8 form runs by Winograd's method."""

    inputs: Array  # (16, input channels)
    products: Array  # (output channels,)


@dataclass(frozen=True)
class Int8Form:
    """What calibration found. The int8 weights are derived from the float ones."""

    scales: Mapping[str, Scale]
    tiles: Mapping[str, TileSteps] = field(default_factory=dict)


@dataclass(frozen=True)
class DpuForm:
    """The network in int8. A value is its integer times 2 ** -fix point."""

    weights: Mapping[str, Weights]
    fix_points: Mapping[str, int]  # of each map, and of LAYER.weight and LAYER.bias

    def sum_fix_point(self, layer: Layer) -> int:
        """That of the layer's result, before it is rounded to int8."""
        inputs = [self.fix_points[name] for name in layer.inputs]
        if layer.weighted:
            return inputs[0] + self.fix_points[f"{layer.name}.weight"]
        if layer.op == "hard_swish":
            return inputs[0] + GATE_FIX_POINT
        return sum(inputs) if layer.op == "correlate" else max(inputs)

    def output_shift(self, layer: Layer) -> int:
        return self.sum_fix_point(layer) - self.fix_points[layer.name]

    def bias_shift(self, layer: Layer) -> int:
        return self.sum_fix_point(layer) - self.fix_points[f"{layer.name}.bias"]

    def check(self, layers: Iterable[Layer]) -> None:
        for name, fix_point in self.fix_points.items():
            check_number(f"the fix point of {name}", fix_point, -100, 100)
        for layer in layers:
            require(self._allows(layer), f"the DPU cannot run {layer.name} at its fix points")

    def _allows(self, layer: Layer) -> bool:
        shift, own = self.output_shift(layer), self.fix_points[layer.name]
        coarsest = min(self.fix_points[name] for name in layer.inputs)
        if layer.activation == "relu6" and own < RELU6_FIX_POINT:
            return False
        if layer.op == "add":
            return max(self.sum_fix_point(layer) - coarsest, abs(own - coarsest)) <= MAX_ADD_SHIFT
        if layer.op == "hard_swish":
            low, high = SWISH_FIX_POINTS
            return low <= coarsest <= high and 0 <= shift <= MAX_SWISH_SHIFT
        if layer.selects:
            return shift == 0 and own == coarsest
        if layer.weighted and not 0 <= self.bias_shift(layer) <= MAX_BIAS_SHIFT:
            return False
        return 0 <= shift <= MAX_OUTPUT_SHIFT


@dataclass(frozen=True)
class Model:
    """One network with its constants, in float and in whichever int8 forms it has been given."""

    name: str
    constants: TrackingConstants
    graph: Graph
    weights: Mapping[str, Weights]
    int8: Int8Form | None = None
    dpu: DpuForm | None = None

    def __post_init__(self) -> None:
        require(str.isprintable(self.name) and len(self.name) <= 80, "its name is not plain text")
        self._check_maps()
        self._check_weights(self.weights, np.float16, np.float32)
        if self.int8 is not None:
            self._check_steps(self.int8)
        if self.dpu is not None:
            self._check_weights(self.dpu.weights, np.int8)
            self._check_fix_points(self.dpu)

    @property
    def precisions(self) -> list[str]:
        forms = self.weights, self.int8, self.dpu
        return [name for name, form in zip(PRECISIONS, forms, strict=True) if form is not None]

    @property
    def sides(self) -> dict[str, int]:
        return self.graph.sides(self.constants.template_size, self.constants.search_size)

    @property
    def map_size(self) -> int:
        """The side of `cls` and `loc`."""
        return self.sides[self.graph.cls[0]]

    @property
    def multiplications(self) -> int:
        """For one search patch."""
        sides, total = self.sides, 0
        for layer in self.graph.layers:
            if layer.weighted and layer.part != "kernel":
                total += sides[layer.name] ** 2 * math.prod(self.graph.weight_shape(layer))
            elif layer.op == "correlate":
                total += (sides[layer.name] * sides[layer.inputs[1]]) ** 2 * layer.channels
        return total

    def _check_maps(self) -> None:
        graph, sides, anchors = self.graph, self.sides, len(self.constants.anchors)
        for name in graph.outputs:
            wanted = (2 if name in graph.cls else 4) * anchors
            require(graph.channels(name) == wanted, f"{name} does not fit {anchors} anchors")
            require(sides[name] == sides[graph.cls[0]], "its outputs differ in size")
        for layer in graph.part("correlation"):
            require(sides[layer.inputs[1]] <= _MAX_KERNEL_SIDE, f"{layer.name} is too wide")

    def _check_weights(self, weights: Mapping[str, Weights], *kinds: type) -> None:
        for layer in self.graph.layers:
            if layer.weighted:
                weight, bias = weights[layer.name]
                check_array(layer.name, weight, self.graph.weight_shape(layer), *kinds)
                check_array(layer.name, bias, (layer.channels,), *kinds)

    def _check_steps(self, int8: Int8Form) -> None:
        for name in (PATCH, *self.graph.by_name):
            step, mean = int8.scales[name]
            _check_step(name, step, self.graph.channels(name))
            check_array(name, mean, step.shape, np.float32)
        for name, (inputs, products) in int8.tiles.items():
            layer = self.graph.by_name[name]
            require(layer.tileable, f"{name} cannot be run in tiles")
            _check_step(name, inputs, 16, self.graph.channels(layer.inputs[0]))
            _check_step(name, products, layer.channels)

    def _check_fix_points(self, dpu: DpuForm) -> None:
        dpu.check(self.graph.layers)
        require(dpu.fix_points[PATCH] == 0, "the patch's fix point is not 0")
        for layer in self.graph.layers:
            pads_patch = layer.padding and self.graph.origin(layer.inputs[0]) == PATCH
            require(not (layer.weighted and pads_patch), f"the DPU cannot run {layer.name}")


def _check_step(name: str, step: Array, *shape: int) -> None:
    check_array(name, step, shape, np.float32)
    require((step > 0).all(), f"{name} has a step of 0 or less")


def check_array(name: str, array: Array, shape: tuple[int, ...], *kinds: type) -> None:
    require(array.shape == shape and array.dtype in kinds, f"an array does not fit {name}")
    require(np.isfinite(array).all(), f"{name} holds a value that is not finite")
