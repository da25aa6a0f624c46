"""How far each channel of each map reaches, and so where it should saturate."""

from collections.abc import Sequence

import numpy as np

from tiercel.models.array_layers import ACTIVATION_LIMITS
from tiercel.models.errors import ModelError
from tiercel.models.graph import Graph, Layer, joined
from tiercel.models.model import Array

# A limit follows its channel's own peak only so far. The rest of the way to the map's peak is
# headroom, for a channel that the samples hardly stir.
_OWN_SHARE = 0.6
_QUIETEST = 1e-3  # of the map's peak
# A real target can match its template far better than any sample, and the score's peak is the
# one value that must not be clipped. So limits lie beyond what was seen, by these factors.
MARGINS = {"backbone": 1, "neck": 1, "kernel": 1.5, "search": 1.5, "correlation": 2, "predict": 2}


class Ranges:
    """Is shown every layer's float output, and then gives limits."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._highs: dict[str, Array] = {}
        self._lows: dict[str, Array] = {}  # as magnitudes

    def add(self, layer: Layer, maps: Sequence[Array]) -> None:
        extremes = np.array([(each.max(axis=(0, 1)), -each.min(axis=(0, 1))) for each in maps])
        if not np.isfinite(extremes).all():
            raise ModelError(f"the network overflows at {layer.name}: its weights are damaged")
        peaks = extremes.max(axis=0).clip(min=0)
        self._highs[layer.name], self._lows[layer.name] = peaks

    def limits(self, name: str) -> Array:
        """The magnitude at which each channel saturates. Within a stream they are in proportion."""
        name = self._graph.origin(name)
        peaks = {
            each: np.maximum(self._highs[each], np.minimum(self._lows[each], self.depth(each)))
            for each in self.stream(name)
        }
        shape = with_headroom(np.max([each / _top(each) for each in peaks.values()], axis=0))
        layer = self._graph.by_name[name]
        limits = shape * _top(peaks[name] / shape) * MARGINS[layer.part]
        return np.asarray(limits.clip(max=ACTIVATION_LIMITS[layer.activation][1]), np.float32)

    def stream(self, name: str) -> list[str]:
        """The maps joined to this one by additions, which have no weights to rescale channels."""
        graph = self._graph
        sums = [
            {add.name, *map(graph.origin, add.inputs)} for add in graph.layers if add.op == "add"
        ]
        stream = joined([*sums, {name}])[-1]
        return [each for each in graph.by_name if each in stream]

    def depth(self, name: str) -> Array | float:
        """How far below 0 a value still matters: if it is added and then rectified, not far."""
        readers = [layer for layer in self._graph.layers if name in layer.inputs]
        if [(layer.op, layer.activation) for layer in readers] != [("add", "relu")]:
            return np.inf
        first, second = readers[0].inputs
        return self._highs[self._graph.origin(second if name == first else first)]


def with_headroom(peaks: Array) -> Array:
    top = _top(peaks)
    return np.asarray(top * np.maximum(peaks / top, _QUIETEST) ** _OWN_SHARE, np.float32)


def _top(peaks: Array) -> Array:
    return np.asarray(peaks.max(axis=-1, keepdims=True, initial=1e-6))
