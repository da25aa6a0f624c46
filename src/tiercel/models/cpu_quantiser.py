"""The CPU's int8 form: a step for each channel of each map, from what the samples reach."""

from collections.abc import Sequence

import numpy as np

from tiercel.models import winograd
from tiercel.models.calibration import Pair
from tiercel.models.graph import PATCH, Layer
from tiercel.models.model import Array, Int8Form, Model, Scale, TileSteps
from tiercel.models.ranges import Ranges, with_headroom


class CpuQuantiser:
    """Is shown each layer's float input and output, in running order."""

    def __init__(self, model: Model, pairs: Sequence[Pair]) -> None:
        self._graph, self._weights = model.graph, model.weights
        self.ranges = Ranges(model.graph)
        self._means = {PATCH: _mean([search for _, search in pairs])}
        self._tile_peaks: dict[str, tuple[Array, Array]] = {}

    def add(self, layer: Layer, sources: Sequence[Array], maps: Sequence[Array]) -> None:
        self.ranges.add(layer, maps)
        self._means[layer.name] = _mean(maps)
        if winograd.pays(layer, *sources[-1].shape[1:]):
            weight = self._weights[layer.name].weight
            self._tile_peaks[layer.name] = winograd.tile_peaks(layer, weight, sources)

    def form(self) -> Int8Form:
        scales = {name: Scale(self._step(name), mean) for name, mean in self._means.items()}
        tiles = {}
        for name, peaks in self._tile_peaks.items():
            inputs, products = (with_headroom(each) / np.float32(127) for each in peaks)
            # Sums of integers are integers: a finer step would gain nothing.
            finest = scales[self._graph.by_name[name].inputs[0]].step
            tiles[name] = TileSteps(np.maximum(inputs, finest), products)
        return Int8Form(scales, tiles)

    def _step(self, name: str) -> Array:
        if self._graph.origin(name) == PATCH:
            return np.ones(3, np.float32)
        return self.ranges.limits(name) / np.float32(127 if self._graph.signed(name) else 255)


def _mean(maps: Sequence[Array]) -> Array:
    means = [each.mean(axis=(0, 1), dtype=np.float64) for each in maps]
    return np.asarray(np.mean(means, axis=0), np.float32)
