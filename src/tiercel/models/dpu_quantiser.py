"""The DPU's form: int8, symmetric, one power-of-two scale for each map, weight and bias.

One scale serves a map well only if its channels are alike, so each channel is first given a gain,
which the weights on either side absorb. The last maps keep their true scale.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tiercel.models.calibration import Pair
from tiercel.models.dpu_fitting import Fitter
from tiercel.models.fine_tuning import Problem, Solution, fine_tuned, least_error_exponent
from tiercel.models.graph import Layer
from tiercel.models.model import (
    MAX_ADD_SHIFT,
    MAX_OUTPUT_SHIFT,
    Array,
    Model,
)
from tiercel.models.ranges import MARGINS, Ranges

_JUDGED_VALUES = 1 << 20
_FIX_POINT_RANGE = 40


class DpuQuantiser:
    """Is shown each layer's float input and output, in running order."""

    def __init__(
        self,
        model: Model,
        pairs: Sequence[Pair],
        ranges: Ranges,
        solve: Callable[[Problem], Solution] = fine_tuned,
    ) -> None:
        self._ranges = ranges
        self._graph = model.graph
        self._fitter = Fitter(model.graph.layers, model.weights, pairs, solve)
        self.form, self._steps = self._fitter.form, self._fitter.steps
        self._fix_points = self.form.fix_points

    def add(self, layer: Layer, sources: Sequence[Array], maps: Sequence[Array]) -> None:
        if layer.selects:
            fix_point, steps = self._fix_points[layer.inputs[0]], self._steps[layer.inputs[0]]
        else:
            gain, depth = self._gain(layer), self._ranges.depth(layer.name)
            thinning = max(1, sum(each.size for each in maps) // _JUDGED_VALUES)
            values = np.concatenate([_pixels(each)[::thinning] for each in maps])
            values = np.maximum(values, -depth) * MARGINS[layer.part] / gain
            fix_point = least_error_exponent(values, *self._bounds(layer))
            steps = gain * np.float32(2.0**-fix_point)
        self._fitter.add(layer, sources, fix_point, steps)

    def _gain(self, layer: Layer) -> Array:
        """What a value of 1 in each of the DPU's channels is in the float network."""
        if layer.op == "correlate":
            search, kernel = (self._steps[name] for name in layer.inputs)
            return np.asarray(search * kernel * 2.0 ** self.form.sum_fix_point(layer), np.float32)
        if layer.name in self._graph.outputs:
            return np.ones(layer.channels, np.float32)
        steps, fix_point = self._fitting(layer)
        return np.asarray(steps * 2.0**fix_point, np.float32)

    def _fitting(self, layer: Layer) -> tuple[Array, int]:
        """The steps that put each channel's limit on 127, and the fix point that they pass for."""
        steps = self._ranges.limits(self._ranges.stream(layer.name)[-1]) / 127
        return steps, int(np.ceil(-np.log2(steps.max())))

    def _bounds(self, layer: Layer) -> tuple[int, int]:
        """The fix points that the hardware's shifts allow for the layer's output."""
        if layer.op == "correlate":
            exact = self.form.sum_fix_point(layer)
            return exact - MAX_OUTPUT_SHIFT, exact
        low, high = -_FIX_POINT_RANGE, _FIX_POINT_RANGE
        if layer.activation == "relu6":
            low = self._fitting(layer)[1]  # no limit exceeds 6, so saturation does the clipping
        near = [min(self._fix_points[name] for name in layer.inputs)] if layer.op == "add" else []
        for add in self._graph.layers:
            terms = [self._graph.origin(name) for name in add.inputs]
            if add.op == "add" and layer.name in terms:
                near += [self._fix_points[name] for name in terms if name in self._fix_points]
        for fix_point in near:
            low, high = max(low, fix_point - MAX_ADD_SHIFT), min(high, fix_point + MAX_ADD_SHIFT)
        return low, high


def _pixels(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])
