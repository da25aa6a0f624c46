"""The CPU's int8 form: a step for each channel of each map, from what the samples reach."""

from collections.abc import Sequence

import numpy as np

from tiercel.models.calibration import Pair, channel_limits
from tiercel.models.graph import PATCH, Graph, Layer
from tiercel.models.model import Array, Scale


class CpuQuantiser:
    """Is shown each layer's float output, in running order."""

    def __init__(self, graph: Graph, pairs: Sequence[Pair]) -> None:
        self._graph = graph
        self.scales = {PATCH: Scale(np.ones(3, np.float32), _mean([pair[1] for pair in pairs]))}

    def add(self, layer: Layer, maps: Sequence[Array]) -> None:
        if layer.selects:
            step = self.scales[layer.inputs[0]].step
        else:
            levels = 127 if self._graph.signed(layer.name) else 255
            step = channel_limits(self._graph, layer, maps) / np.float32(levels)
        self.scales[layer.name] = Scale(step, _mean(maps))


def _mean(maps: Sequence[Array]) -> Array:
    means = [each.mean(axis=(0, 1), dtype=np.float64) for each in maps]
    return np.asarray(np.mean(means, axis=0), np.float32)
