"""Give a model its int8 forms, from one pass of the float network over sample patches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tiercel.models.calibration import Pair, Samples, checked_pairs, float_layer
from tiercel.models.cpu_quantiser import CpuQuantiser
from tiercel.models.dpu_quantiser import DpuQuantiser
from tiercel.models.graph import Layer
from tiercel.models.model import Model

Progress = Callable[[Sequence[Layer]], Iterable[Layer]]


def quantise(
    model: Model, pairs: Iterable[Pair], *, dpu: bool = True, progress: Progress = iter
) -> Model:
    """Replace the CPU's form and, if asked, the DPU's. A few maps of every pair are in memory."""
    patches = checked_pairs(model, list(pairs))
    samples = Samples(model.graph, patches)
    for_cpu = CpuQuantiser(model.graph, patches)
    for_dpu = DpuQuantiser(model, patches) if dpu else None
    for layer in progress(model.graph.layers):
        sources = samples.inputs(layer)[0]
        maps = samples.advance(layer, float_layer(layer, model))
        for_cpu.add(layer, maps)
        if for_dpu:
            for_dpu.add(layer, sources, maps)
    return replace(model, scales=for_cpu.scales, dpu=for_dpu.form if for_dpu else model.dpu)
