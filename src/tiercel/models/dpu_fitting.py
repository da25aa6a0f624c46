"""Build a DPU's form a layer at a time, each on what the integer layers before it really give."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tiercel.image import Image
from tiercel.models.array_layers import ACTIVATION_LIMITS, products, weight_matrix, windows
from tiercel.models.calibration import Samples
from tiercel.models.dpu_reference import integer_layer, patch_to_int8
from tiercel.models.fine_tuning import Problem, Solution, fine_tuned
from tiercel.models.graph import PATCH, Layer
from tiercel.models.model import DPU_PATCH_OFFSET, Array, DpuForm, Weights

_FITTED_PIXELS = 16384  # of each map, over all the samples


class Fitter:
    """`steps` has what one integer of each channel of each map is worth in the float network."""

    def __init__(
        self,
        layers: Sequence[Layer],
        weights: Mapping[str, Weights],
        samples: Sequence[Sequence[Image]],
        solve: Callable[[Problem], Solution] = fine_tuned,
    ) -> None:
        self._float_weights, self._solve = weights, solve
        self._weights: dict[str, Weights] = {}
        self._fix_points = {PATCH: 0}
        self.form = DpuForm(self._weights, self._fix_points)
        self.steps: dict[str, Array] = {PATCH: np.ones(3, np.float32)}
        self._pixel_maps = {PATCH}  # whose integers are offset
        self._samples = Samples(layers, [list(map(patch_to_int8, each)) for each in samples])
        self._random = np.random.RandomState(0)  # its sequence is the same in every NumPy

    def add(self, layer: Layer, sources: Sequence[Array], fix_point: int, steps: Array) -> None:
        """Layers come in running order. `sources` are its first input in the float network."""
        self._fix_points[layer.name], self.steps[layer.name] = fix_point, steps
        if layer.selects and layer.inputs[0] in self._pixel_maps:
            self._pixel_maps.add(layer.name)
        if layer.weighted:
            self._set_weights(layer, self._solve(self._problem(layer, sources)))
        self._samples.advance(layer, integer_layer(layer, self.form))

    def _problem(self, layer: Layer, sources: Sequence[Array]) -> Problem:
        weight, bias = (np.asarray(each, np.float32) for each in self._float_weights[layer.name])
        matrix, step = weight_matrix(layer, weight), self.steps[layer.name]
        inputs, targets = [], []
        for source, integers in zip(sources, self._samples.inputs(layer)[0], strict=True):
            view = windows(layer, integers)
            order = self._random.permutation(len(view) * view.shape[1])
            where = np.divmod(order[: _FITTED_PIXELS // len(sources) + 1], view.shape[1])
            inputs.append(view[where])
            targets.append(products(layer, windows(layer, source)[where], matrix) + bias)
        wanted = np.concatenate(targets)
        low, high = ACTIVATION_LIMITS[layer.activation]
        relevance = ((low < wanted) & (wanted < high)).mean(axis=0, dtype=np.float32) + 1e-3
        if layer.inputs[0] in self._pixel_maps:
            bias = bias + DPU_PATCH_OFFSET * matrix.sum(axis=0)
        source_step = self.steps[layer.inputs[0]]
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
