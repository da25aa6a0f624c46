"""SiamRPN++ on the DPU, split around the correlation, whose weights the DPU cannot take."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tiercel.errors import SettingError
from tiercel.executors.kv260.dpu import requantise
from tiercel.models.correlation import correlate as correlate_floats
from tiercel.models.dpu_loading import load_programs
from tiercel.models.dpu_program import MAX_CHANNELS, DpuLayer, Program, Shape, needed
from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH, SHARED_PARTS, Layer, joined, require
from tiercel.models.model import Array, DpuForm, Model, Weights
from tiercel.models.runner import IntegerSteps, Maps, Network, require_precision


class Correlation(NamedTuple):
    """Of two contiguous int8 maps, channels last. The sums are to be requantised by `shift`."""

    features: Array
    kernel: Array
    shift: int


Correlate = Callable[[Sequence[Correlation]], Sequence[Array]]


class Split(NamedTuple):
    """A network's programs."""

    template: Program
    search: Program
    predict: tuple[Program, ...]  # one for each branch, as the compiler would part them anyway
    margins: Mapping[str, int]  # what is yet to be cropped from each side of a kernel

    @property
    def programs(self) -> tuple[Program, ...]:
        return self.template, self.search, *self.predict


class DpuNetwork(Network):
    """The DPU runs all that precedes the correlation in one go, which is timed as the backbone."""

    _TEMPLATE_PARTS = ("template",)
    _STAGES = (("backbone", "search"), ("correlation", "correlation"), ("head", "predict"))


class DpuSteps(IntegerSteps):
    """Its parts are template, search, correlation and predict."""

    def __init__(self, model: Model, executor: str, dpu_folder: str, correlate: Correlate) -> None:
        split = split_network(model)
        assert model.dpu
        super().__init__(model.dpu)
        self._margins, self._correlate = split.margins, correlate
        self._correlations = model.graph.part("correlation")
        self._template, search, *predict = load_programs(split.programs, executor, dpu_folder)
        self._parts = {"search": [search], "predict": predict}

    def run(self, part: str, maps: Maps) -> Maps:
        if part == "template":
            return {
                name: _cropped(kernel, self._margins[name])
                for name, kernel in self._template.run(maps).items()
            }
        if part == "correlation":
            jobs = [
                Correlation(
                    maps[each.inputs[0]], maps[each.inputs[1]], self.form.output_shift(each)
                )
                for each in self._correlations
            ]
            names = (each.name for each in self._correlations)
            return dict(zip(names, self._correlate(jobs), strict=True))
        return {name: each for dpu in self._parts[part] for name, each in dpu.run(maps).items()}


def open_dpu_network(model: Model, executor: str, dpu_folder: str, correlate: Correlate) -> Network:
    """`correlate` is given all the correlations of one search at once."""
    return DpuNetwork(model, "dpu", DpuSteps(model, executor, dpu_folder, correlate))


def reference_correlate(jobs: Sequence[Correlation]) -> list[Array]:
    return [
        requantise(correlate_floats(features, kernel).astype(np.int32), shift)
        for features, kernel, shift in jobs
    ]


def split_network(model: Model) -> Split:
    """Or `ModelError`, with the layer and the limit of the DPU that it breaks."""
    require_precision(model, "dpu")
    graph, constants, sides, form = model.graph, model.constants, model.sides, model.dpu
    assert form
    shared = [layer for part in SHARED_PARTS for layer in graph.part(part)]

    def program(
        name: str, inputs: Mapping[str, Shape], layers: list[DpuLayer], ends: Iterable[str]
    ) -> Program:
        outputs, (narrow, own_form) = tuple(ends), _narrowed(layers, form)
        return Program(name, inputs, needed(narrow, outputs), outputs, own_form)

    def patch(side: int) -> dict[str, Shape]:
        return {PATCH: (side, side, 3)}

    try:
        layers, margins = _uncropped([*shared, *graph.part("kernel")])
        kernels = graph.outputs_of("kernel")
        template = program("template", patch(constants.template_size), layers, kernels)
        layers = list(map(_for_dpu, [*shared, *graph.part("search")]))
        search = program("search", patch(constants.search_size), layers, graph.outputs_of("search"))
        layers, predict = list(map(_for_dpu, graph.part("predict"))), []
        for index, branch in enumerate(joined({each.name, *each.inputs} for each in layers)):
            inputs = {
                each.name: (sides[each.name], sides[each.name], each.channels)
                for each in graph.part("correlation")
                if each.name in branch
            }
            ends = (name for name in graph.outputs if name in branch)
            predict.append(program(f"predict_{index}", inputs, layers, ends))
    except SettingError as error:
        raise ModelError(f"this {model.name} model does not suit the KV260: {error}") from None
    return Split(template, search, tuple(predict), margins)


def _for_dpu(layer: Layer) -> DpuLayer:
    return DpuLayer(**dataclasses.asdict(layer))


def _uncropped(layers: Sequence[Layer]) -> tuple[list[DpuLayer], dict[str, int]]:
    """The DPU has no crop, but one before unpadded convolutions may as well follow them."""
    kept: list[DpuLayer] = []
    margins = {PATCH: 0}
    sources: dict[str, str] = {}  # of each crop
    for layer in layers:
        margin = max(margins[name] for name in layer.inputs)
        inputs = tuple(sources.get(name, name) for name in layer.inputs)
        if layer.op == "crop":
            margins[layer.name], sources[layer.name] = margin + layer.margin, inputs[0]
        else:
            commutes = layer.weighted and (layer.stride, layer.padding) == (1, 0)
            require(commutes or not margin, f"the DPU cannot run the crop before {layer.name}")
            margins[layer.name] = margin
            kept.append(_for_dpu(dataclasses.replace(layer, inputs=inputs)))
    return kept, margins


def _narrowed(layers: list[DpuLayer], form: DpuForm) -> tuple[list[DpuLayer], DpuForm]:
    """MobileNetV2 has depth-wise layers too wide for their dilation. They run in pieces."""
    made: dict[str, DpuLayer] = {}
    weights, fix_points = dict(form.weights), dict(form.fix_points)

    def piece(layer: DpuLayer, inputs: tuple[str, ...], cut: slice) -> str:
        name = f"{layer.name}_from_{cut.start}"
        weights[name] = Weights(*(each[cut] for each in weights[layer.name]))
        fix_points.update({name + x: fix_points[layer.name + x] for x in ("", ".weight", ".bias")})
        made[name] = dataclasses.replace(
            layer, name=name, inputs=inputs, channels=len(weights[name].bias)
        )
        return name

    for layer in layers:
        source, most = made.get(layer.inputs[0]), MAX_CHANNELS // layer.dilation
        if layer.op == "depthwise" and layer.channels > most and source and source.op == "conv":
            cuts = [slice(start, start + most) for start in range(0, layer.channels, most)]
            pieces = tuple(piece(layer, (piece(source, source.inputs, x),), x) for x in cuts)
            made[layer.name] = DpuLayer(layer.name, layer.part, "concat", pieces, layer.channels)
        else:
            made[layer.name] = layer
    return list(made.values()), DpuForm(weights, fix_points)


def _cropped(values: Array, margin: int) -> Array:
    inner = slice(margin, len(values) - margin)
    return np.ascontiguousarray(values[inner, inner])
