"""The DPU's form: int8, symmetric, one power-of-two scale for each map, weight and bias.

One scale serves a map well only if its channels are alike, so each channel is first given a gain,
which the weights on either side absorb. The last maps keep their true scale.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tiercel.models.array_layers import ACTIVATION_LIMITS, products, weight_matrix, windows
from tiercel.models.calibration import Pair, Samples
from tiercel.models.dpu_reference import integer_layer, patch_to_int8
from tiercel.models.fine_tuning import Problem, Solution, fine_tuned, least_error_exponent
from tiercel.models.graph import PATCH, Layer
from tiercel.models.model import (
    DPU_PATCH_OFFSET,
    MAX_ADD_SHIFT,
    MAX_OUTPUT_SHIFT,
    Array,
    DpuForm,
    Model,
    Weights,
)
from tiercel.models.ranges import MARGINS, Ranges

_FITTED_PIXELS = 16384  # of each map, over all the samples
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
        self._model, self._graph, self._solve = model, model.graph, solve
        self._weights: dict[str, Weights] = {}
        self._fix_points = {PATCH: 0}
        self.form = DpuForm(self._weights, self._fix_points)
        self._steps: dict[str, Array] = {PATCH: np.ones(3, np.float32)}  # in the float network
        integers = [(patch_to_int8(template), patch_to_int8(search)) for template, search in pairs]
        self._samples = Samples(model.graph, integers)
        self._random = np.random.RandomState(0)  # its sequence is the same in every NumPy

    def add(self, layer: Layer, sources: Sequence[Array], maps: Sequence[Array]) -> None:
        name = layer.name
        if layer.selects:
            self._steps[name] = self._steps[layer.inputs[0]]
            self._fix_points[name] = self._fix_points[layer.inputs[0]]
        else:
            gain = self._gain(layer)
            thinning = max(1, sum(each.size for each in maps) // _JUDGED_VALUES)
            values = np.concatenate([_pixels(each)[::thinning] for each in maps])
            values = np.maximum(values, -self._ranges.depth(name)) * MARGINS[layer.part] / gain
            self._fix_points[name] = least_error_exponent(values, *self._bounds(layer))
            self._steps[name] = gain * np.float32(2.0 ** -self._fix_points[name])
        if layer.weighted:
            self._set_weights(layer, self._solve(self._problem(layer, sources)))
        self._samples.advance(layer, integer_layer(layer, self.form))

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

    def _problem(self, layer: Layer, sources: Sequence[Array]) -> Problem:
        weight, bias = (np.asarray(each, np.float32) for each in self._model.weights[layer.name])
        matrix, step = weight_matrix(layer, weight), self._steps[layer.name]
        inputs, targets = [], []
        for source, integers in zip(sources, self._samples.inputs(layer)[0], strict=True):
            view = windows(layer, integers)
            chosen = self._random.permutation(len(view) ** 2)[: _FITTED_PIXELS // len(sources) + 1]
            where = np.divmod(chosen, len(view))
            inputs.append(view[where])
            targets.append(products(layer, windows(layer, source)[where], matrix) + bias)
        wanted = np.concatenate(targets)
        low, high = ACTIVATION_LIMITS[layer.activation]
        relevance = ((low < wanted) & (wanted < high)).mean(axis=0, dtype=np.float32) + 1e-3
        if self._graph.origin(layer.inputs[0]) == PATCH:
            bias = bias + DPU_PATCH_OFFSET * matrix.sum(axis=0)
        source_step = self._steps[layer.inputs[0]]
        if layer.op == "conv":
            source_step = np.tile(source_step, layer.size**2)[:, None]
        columns = wanted / step, matrix * source_step / step, (bias / step)[None], relevance[None]
        seen = np.concatenate(inputs)
        if layer.op == "conv":
            return Problem(seen.reshape(1, len(seen), -1), *(each[None] for each in columns))
        by_channel = seen.reshape(len(seen), -1, layer.channels).transpose(2, 0, 1)
        return Problem(np.ascontiguousarray(by_channel), *(each.T[..., None] for each in columns))

    def _set_weights(self, layer: Layer, solution: Solution) -> None:
        name = layer.name
        rows = solution.weight.swapaxes(1, 2).reshape(layer.channels, layer.size, layer.size, -1)
        self._weights[name] = Weights(rows.transpose(0, 3, 1, 2), solution.bias.ravel())
        exact = self._fix_points[name] + solution.output_shift
        self._fix_points[f"{name}.weight"] = exact - self._fix_points[layer.inputs[0]]
        self._fix_points[f"{name}.bias"] = exact - solution.bias_shift


def _pixels(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])
