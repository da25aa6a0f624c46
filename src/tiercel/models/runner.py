"""Run a model file's network on the CPU, in one of its precisions."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np

from tiercel.errors import FrameError
from tiercel.image import Image
from tiercel.models.correlation import correlate
from tiercel.models.dpu_reference import integer_layer, patch_to_int8
from tiercel.models.errors import ModelError
from tiercel.models.graph import PARTS, PATCH, Graph
from tiercel.models.model import PRECISIONS, Array, DpuForm, Model
from tiercel.models.model_file import read_model
from tiercel.models.onnx_float import float_graph
from tiercel.models.onnx_int8 import int8_graph
from tiercel.models.sessions import open_session
from tiercel.realtime.clock import StageClock
from tiercel.settings import refuse_unknown

Maps = dict[str, Array]  # by the name of their layer, channels last
Kernels = Mapping[str, Array]

_ONNX_GRAPHS: dict[str, Callable[[Model, str], bytes]] = {"float": float_graph, "int8": int8_graph}


class Steps(Protocol):
    """A network's arithmetic, on one device and in one precision."""

    def enter(self, patch: Image) -> Array: ...

    def run(self, part: str, maps: Maps) -> Maps:
        """The part's outputs. `maps` holds its inputs, and perhaps more."""

    def leave(self, name: str, values: Array) -> Array:
        """One of the last maps, as float32."""


class Network:
    """Holds nothing of any target, so all targets and threads may share one."""

    _TEMPLATE_PARTS: tuple[str, ...] = ("backbone", "neck", "kernel")
    # Each is a stage of the clock, and then the parts that it runs.
    _STAGES: tuple[tuple[str, ...], ...] = (
        ("backbone", "backbone"),
        ("neck", "neck"),
        ("head", "search", "correlation", "predict"),
    )

    def __init__(self, model: Model, precision: str, steps: Steps) -> None:
        self.name, self.precision = model.name, precision
        self.constants, self.map_size = model.constants, model.map_size
        self._graph, self._steps = model.graph, steps

    def template(self, patch: Image) -> Kernels:
        """Everything that depends only on the target's first look."""
        maps = self._entered(patch, self.constants.template_size)
        for part in self._TEMPLATE_PARTS[:-1]:
            maps |= self._steps.run(part, maps)
        return self._steps.run(self._TEMPLATE_PARTS[-1], maps)

    def search(
        self, patch: Image, kernels: Kernels, clock: StageClock | None = None
    ) -> tuple[Array, Array]:
        """The raw `cls` (2 x anchors, side, side) and `loc` (4 x anchors, side, side) maps."""
        clock = clock or StageClock()
        maps = self._entered(patch, self.constants.search_size) | dict(kernels)
        for stage, *parts in self._STAGES:
            for part in parts:
                maps |= self._steps.run(part, maps)
            clock.lap(stage)
        cls, loc = self._fused(self._graph.cls, maps), self._fused(self._graph.loc, maps)
        clock.lap("head")
        return cls, loc

    def _entered(self, patch: Image, side: int) -> Maps:
        if patch.shape != (side, side, 3) or patch.dtype != np.uint8:
            raise FrameError(
                f"the network takes a {side}x{side} BGR patch of uint8, "
                f"not {patch.dtype} of shape {patch.shape}"
            )
        return {PATCH: self._steps.enter(patch)}

    def _fused(self, names: tuple[str, ...], maps: Maps) -> Array:
        first, *others = (self._steps.leave(name, maps[name]) for name in names)
        return np.ascontiguousarray(sum(others, first).transpose(2, 0, 1))


class OnnxSteps:
    """A session of ONNX Runtime for each part, and our own kernel for the correlation."""

    def __init__(self, model: Model, precision: str, threads: int | None) -> None:
        graph = model.graph
        self._correlations = graph.part("correlation")
        self._names = {part: (graph.inputs_of(part), graph.outputs_of(part)) for part in PARTS}
        self._sessions = {
            part: open_session(_ONNX_GRAPHS[precision](model, part), threads)
            for part in graph.learned_parts
        }

    def enter(self, patch: Image) -> Array:
        return np.ascontiguousarray(patch)

    def run(self, part: str, maps: Maps) -> Maps:
        if part == "correlation":
            return {
                layer.name: correlate(*(maps[name] for name in layer.inputs))
                for layer in self._correlations
            }
        if part not in self._sessions:
            return {}
        inputs, outputs = self._names[part]
        results = self._sessions[part].run(outputs, {name: maps[name][None] for name in inputs})
        return {name: result[0] for name, result in zip(outputs, results, strict=True)}

    def leave(self, name: str, values: Array) -> Array:
        return values


class IntegerSteps:
    """The way into the DPU's form, and out of it."""

    def __init__(self, form: DpuForm) -> None:
        self.form = form

    def enter(self, patch: Image) -> Array:
        return patch_to_int8(patch)

    def leave(self, name: str, values: Array) -> Array:
        return values * np.float32(2.0 ** -self.form.fix_points[name])


class DpuReferenceSteps(IntegerSteps):
    """The integers that a DPU and the correlation core must give, computed on the CPU."""

    def __init__(self, graph: Graph, form: DpuForm) -> None:
        super().__init__(form)
        self._outputs = {part: graph.outputs_of(part) for part in PARTS}
        self._layers = {
            part: [(layer, integer_layer(layer, form)) for layer in graph.part(part)]
            for part in PARTS
        }

    def run(self, part: str, maps: Maps) -> Maps:
        maps = dict(maps)
        for layer, function in self._layers[part]:
            maps[layer.name] = function(*(maps[name] for name in layer.inputs))
        return {name: maps[name] for name in self._outputs[part]}


def open_network(
    source: Path | str | Model, precision: str = "int8", threads: int | None = None
) -> Network:
    """Load a model file, or take a model that is in memory."""
    refuse_unknown([precision], PRECISIONS, "precision")
    model = source if isinstance(source, Model) else read_model(source)
    require_precision(model, precision)
    if precision == "dpu" and model.dpu:
        return Network(model, precision, DpuReferenceSteps(model.graph, model.dpu))
    return Network(model, precision, OnnxSteps(model, precision, threads))


def require_precision(model: Model, precision: str) -> None:
    if precision not in model.precisions:
        option = " --dpu" if precision == "dpu" else ""
        raise ModelError(
            f"this {model.name} model has no {precision} form: add one with "
            f"`tiercel model quantise{option}`, or use {' or '.join(model.precisions)}"
        )
