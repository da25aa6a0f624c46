"""A network as a plain list of layers, from which every executor builds its own form.

    template: backbone -> neck -> kernel --+
    search:   backbone -> neck -> search --+-> correlation -> predict -> cls, loc

A layer's name is also that of the map it writes. Maps are (height, width, channels) and square.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tiercel.errors import SettingError
from tiercel.settings import Declaration

PATCH = "patch"  # the map that the backbone reads: BGR, from 0 to 255
PARTS = ("backbone", "neck", "kernel", "search", "correlation", "predict")
SHARED_PARTS = ("backbone", "neck")  # they run on both patches

MAX_LAYERS = 512
MAX_MAP_VALUES = 1 << 26  # in all the maps of one patch together
MAX_PRODUCTS = 1 << 16  # in one output of one layer, so that int8 sums fit in 32 bits

_INPUT_COUNTS = {"conv": 1, "depthwise": 1, "max_pool": 1, "crop": 1, "add": 2, "correlate": 2}
_READS_FROM = {
    "backbone": ("backbone",),
    "neck": SHARED_PARTS,
    "kernel": (*SHARED_PARTS, "kernel"),
    "search": (*SHARED_PARTS, "search"),
    "predict": ("correlation", "predict"),
}
_RANGES = {
    "channels": (1, 4096),
    "size": (1, 16),
    "stride": (1, 8),
    "padding": (0, 64),
    "dilation": (1, 16),
    "margin": (0, 64),
}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SettingError(problem)


def check_number(name: str, value: object, low: float, high: float) -> None:
    """Bounds that are whole numbers ask for a whole number."""
    Declaration(low, "", low, high).check(name, value)
    require(isinstance(value, int | type(low)), f"{name} must be a plain number, not {value!r}")


def check_name(name: str) -> None:
    require(re.fullmatch(r"\w{1,80}", name, re.ASCII), f"bad layer name {name!r}")


def joined(groups: Iterable[set[str]]) -> list[set[str]]:
    """The groups, with any that share a name made one."""
    whole: list[set[str]] = []
    for group in groups:
        apart = [each for each in whole if not each & group]
        whole = [*apart, group.union(*(each for each in whole if each & group))]
    return whole


@dataclass(frozen=True)
class Layer:
    """One operator. A `correlate` reads the search map and then the kernel."""

    name: str
    part: str
    op: str
    inputs: tuple[str, ...]
    channels: int
    size: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    margin: int = 0  # what a crop drops from each side
    activation: str = "none"

    def __post_init__(self) -> None:
        check_name(self.name)
        for field, bounds in _RANGES.items():
            check_number(f"{self.name}: {field}", getattr(self, field), *bounds)
        activations = ("relu", "relu6") if self.weighted else ("relu",) * (self.op == "add")
        require(
            self.part in PARTS
            and _INPUT_COUNTS.get(self.op) == len(self.inputs)
            and (self.op == "correlate") == (self.part == "correlation")
            and self.activation in ("none", *activations)
            and (self.op != "max_pool" or (self.dilation == 1 and self.padding < self.size)),
            f"layer {self.name} is of an unknown kind",
        )

    @property
    def weighted(self) -> bool:
        return self.op in ("conv", "depthwise")

    @property
    def selects(self) -> bool:
        """Whether it only passes on some of its input's values."""
        return self.op in ("max_pool", "crop")

    @property
    def tileable(self) -> bool:
        """Whether it is a dense 3x3 convolution that keeps its map's size."""
        return (self.op, self.size, self.stride, self.padding) == ("conv", 3, 1, self.dilation)

    def output_side(self, sides: Mapping[str, int]) -> int:
        side = sides[self.inputs[0]]
        if self.op == "correlate":
            return side - sides[self.inputs[1]] + 1
        if self.op == "add":
            require(side == sides[self.inputs[1]], f"{self.name} adds maps of different sizes")
            return side
        if self.op == "crop":
            return side - 2 * self.margin
        return self.window_count(side)

    def window_count(self, side: int) -> int:
        """How many places its kernel has along a side of its input."""
        return (side + 2 * self.padding - self.dilation * (self.size - 1) - 1) // self.stride + 1


@dataclass(frozen=True)
class Graph:
    """Layers in running order. The `cls` map is the sum of those named, and so is `loc`."""

    layers: tuple[Layer, ...]
    cls: tuple[str, ...]
    loc: tuple[str, ...]

    def __post_init__(self) -> None:
        require(len(self.layers) <= MAX_LAYERS, f"it has over {MAX_LAYERS} layers")
        written = {PATCH: "backbone"}
        for layer in self.layers:
            require(layer.name not in written, f"two layers are named {layer.name}")
            sources = tuple(written.get(name) for name in layer.inputs)
            require(
                sources == ("search", "kernel")
                if layer.op == "correlate"
                else set(sources) <= set(_READS_FROM[layer.part]),
                f"{layer.name} reads a map that it cannot have",
            )
            self._check_channels(layer)
            if layer.op == "add":
                # Both int8 forms rescale the channels of a sum, which would move a clip at 6.
                terms = [self.by_name.get(self.origin(name)) for name in layer.inputs]
                plain = all(term and term.activation != "relu6" for term in terms)
                require(plain, f"{layer.name} adds a patch or the output of a ReLU6")
            written[layer.name] = layer.part
        kernels = [layer.inputs[1] for layer in self.part("correlation")]
        require(len(set(kernels)) == len(kernels), "two correlations share a kernel")
        read = {name for layer in self.layers for name in layer.inputs}
        ends = [layer for layer in self.layers if layer.name not in read]
        require(
            self.cls and self.loc and sorted(self.outputs) == sorted(end.name for end in ends),
            "its outputs are not its last layers",
        )
        for end in ends:
            kind = end.part, end.op, end.size, end.stride, end.padding, end.activation
            require(kind == ("predict", "conv", 1, 1, 0, "none"), f"{end.name} is no plain 1x1")

    def _check_channels(self, layer: Layer) -> None:
        if layer.op == "conv":
            products = self.channels(layer.inputs[0]) * layer.size**2
            require(products <= MAX_PRODUCTS, f"{layer.name} is too wide")
        else:
            alike = all(self.channels(name) == layer.channels for name in layer.inputs)
            require(alike, f"{layer.name} and its input differ in channels")

    @cached_property
    def by_name(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.layers}

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.cls + self.loc

    @property
    def learned_parts(self) -> list[str]:
        """The parts round the correlation that have layers. AlexNet has no neck."""
        return [part for part in PARTS if part != "correlation" and self.part(part)]

    def channels(self, name: str) -> int:
        return 3 if name == PATCH else self.by_name[name].channels

    def weight_shape(self, layer: Layer) -> tuple[int, ...]:
        """As in PyTorch and ONNX: outputs, inputs of each, height, width."""
        inputs = 1 if layer.op == "depthwise" else self.channels(layer.inputs[0])
        return layer.channels, inputs, layer.size, layer.size

    def part(self, part: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.part == part]

    def inputs_of(self, part: str) -> list[str]:
        own = {layer.name for layer in self.part(part)}
        read = (name for layer in self.part(part) for name in layer.inputs)
        return [name for name in dict.fromkeys(read) if name not in own]

    def outputs_of(self, part: str) -> list[str]:
        wanted = {name for layer in self.layers if layer.part != part for name in layer.inputs}
        return [layer.name for layer in self.part(part) if layer.name in {*wanted, *self.outputs}]

    def origin(self, name: str) -> str:
        """The map in which this one's values were computed, before any pooling or crop."""
        while name != PATCH and self.by_name[name].selects:
            name = self.by_name[name].inputs[0]
        return name

    def signed(self, name: str) -> bool:
        """Whether the map can hold a negative value."""
        layer = self.by_name.get(self.origin(name))
        if layer and layer.op == "correlate":
            return any(map(self.signed, layer.inputs))
        return layer is not None and layer.activation == "none"

    def sides(self, template_size: int, search_size: int) -> dict[str, int]:
        """Each map's side. For the shared parts it is that of the search patch's."""
        kernels = self._sides({PATCH: template_size}, (*SHARED_PARTS, "kernel"))
        later = (*SHARED_PARTS, "search", "correlation", "predict")
        return self._sides({**kernels, PATCH: search_size}, later)

    def _sides(self, sides: dict[str, int], parts: tuple[str, ...]) -> dict[str, int]:
        values = 0
        for layer in self.layers:
            if layer.part in parts:
                sides[layer.name] = side = layer.output_side(sides)
                values += side**2 * layer.channels
                require(side >= 1, f"the patch is too small for {layer.name}")
                require(values <= MAX_MAP_VALUES, "its maps are too large")
        return sides
