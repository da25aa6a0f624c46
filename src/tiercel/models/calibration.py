"""Run the float network over sample patches a layer at a time, for the quantisers to watch."""

from collections.abc import Callable, Sequence

import numpy as np

from tiercel.image import Image
from tiercel.models.array_layers import ACTIVATION_LIMITS, combine, convolve, select, weight_matrix
from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH, SHARED_PARTS, Graph, Layer
from tiercel.models.model import Array, Model

Pair = tuple[Image, Image]  # a template patch and a search patch

# How far a channel's limit follows its own peak instead of the map's. What is left is headroom
# for a channel that the samples hardly stir.
_OWN_SHARE = 0.6
_QUIETEST = 1e-3  # of the map's peak


class Samples:
    """Every sample's maps, each kept until its last reader has run."""

    def __init__(self, graph: Graph, pairs: Sequence[tuple[Array, Array]]) -> None:
        self._graph, self._count = graph, len(pairs)
        self._maps = {PATCH: [pair[side] for side in (0, 1) for pair in pairs]}
        self._last_reader = {name: layer.name for layer in graph.layers for name in layer.inputs}

    def inputs(self, layer: Layer) -> list[list[Array]]:
        """For each of the layer's inputs, the samples that it runs on."""
        return [self._input(layer, name) for name in layer.inputs]

    def advance(self, layer: Layer, function: Callable[..., Array]) -> list[Array]:
        self._maps[layer.name] = results = list(map(function, *self.inputs(layer)))
        for name in set(layer.inputs):
            if self._last_reader[name] == layer.name:
                del self._maps[name]
        return results

    def _input(self, layer: Layer, name: str) -> list[Array]:
        maps = self._maps[name]
        if layer.part in SHARED_PARTS or len(maps) == self._count:
            return maps
        return maps[: self._count] if layer.part == "kernel" else maps[self._count :]


def checked_pairs(model: Model, pairs: Sequence[Pair]) -> Sequence[Pair]:
    sides = model.constants.template_size, model.constants.search_size
    wanted = [((side, side, 3), np.uint8) for side in sides]
    if not pairs or any([(each.shape, each.dtype) for each in pair] != wanted for pair in pairs):
        raise ModelError(
            f"quantising needs pairs of uint8 BGR patches, {sides[0]} and {sides[1]} pixels a side"
        )
    return pairs


def float_layer(layer: Layer, model: Model) -> Callable[..., Array]:
    if layer.selects:
        return lambda source: select(layer, source)
    limits = ACTIVATION_LIMITS[layer.activation]
    if not layer.weighted:
        return lambda first, second: combine(layer, first, second).clip(*limits)
    weight, bias = model.weights[layer.name]
    matrix = weight_matrix(layer, weight)
    return lambda source: (convolve(layer, source, matrix) + bias).clip(*limits)


def channel_limits(graph: Graph, layer: Layer, maps: Sequence[Array]) -> Array:
    """The magnitude at which each channel should saturate."""
    peaks = np.max([np.abs(each).max(axis=(0, 1)) for each in maps], axis=0)
    if not np.isfinite(peaks).all():
        raise ModelError(f"the network overflows at {layer.name}: its weights are damaged")
    top = max(float(peaks.max()), 1e-6)
    if shares_one_scale(graph, layer):
        return np.full(layer.channels, top, np.float32)
    return np.asarray(top * np.maximum(peaks / top, _QUIETEST) ** _OWN_SHARE, np.float32)


def shares_one_scale(graph: Graph, layer: Layer) -> bool:
    """An addition has no weights into which the scales of its channels could be folded."""
    added = {graph.origin(name) for add in graph.layers if add.op == "add" for name in add.inputs}
    return layer.op == "add" or layer.name in added
