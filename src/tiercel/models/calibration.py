"""Run the float network over sample patches a layer at a time, for the quantisers to watch."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tiercel.image import Image
from tiercel.models.array_layers import ACTIVATION_LIMITS, combine, convolve, select, weight_matrix
from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH, SHARED_PARTS, Layer
from tiercel.models.model import Array, Model, Weights

Pair = tuple[Image, Image]  # a template patch and a search patch


class Samples:
    """Every sample's maps, each kept until its last reader has run."""

    def __init__(self, layers: Iterable[Layer], samples: Sequence[Sequence[Array]]) -> None:
        """A sample is a template patch and a search patch, or a detector's one picture."""
        self._count = len(samples)
        self._maps = {PATCH: [patch for side in zip(*samples, strict=True) for patch in side]}
        self._last_reader = {name: layer.name for layer in layers for name in layer.inputs}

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
    wanted = [((side, side, 3), np.dtype(np.uint8)) for side in sides]
    if not pairs or any([(each.shape, each.dtype) for each in pair] != wanted for pair in pairs):
        raise ModelError(
            f"quantising needs pairs of uint8 BGR patches, {sides[0]} and {sides[1]} pixels a side"
        )
    return pairs


def float_pass(
    model: Model, pairs: Sequence[Pair], layers: Iterable[Layer]
) -> Iterator[tuple[Layer, list[Array], list[Array]]]:
    """Each of the model's `layers` in turn, with every sample's first input and its output."""
    samples = Samples(model.graph.layers, pairs)
    for layer in layers:
        sources = samples.inputs(layer)[0]
        yield layer, sources, samples.advance(layer, float_layer(layer, model.weights))


def float_layer(layer: Layer, weights: Mapping[str, Weights]) -> Callable[..., Array]:
    if layer.selects:
        return functools.partial(select, layer)
    limits = ACTIVATION_LIMITS[layer.activation]
    if not layer.weighted:
        return lambda first, second: combine(layer, first, second).clip(*limits)
    weight, bias = weights[layer.name]
    matrix = weight_matrix(layer, weight)
    return lambda source: (convolve(layer, source, matrix) + bias).clip(*limits)
