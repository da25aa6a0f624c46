"""Give a model its int8 forms, from what the float network does with sample patches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tiercel.models.calibration import Pair, checked_pairs, float_pass
from tiercel.models.cpu_quantiser import CpuQuantiser
from tiercel.models.dpu_quantiser import DpuQuantiser
from tiercel.models.graph import Layer
from tiercel.models.model import Model

Progress = Callable[[Sequence[Layer], str], Iterable[Layer]]


def quantise(
    model: Model,
    pairs: Iterable[Pair],
    *,
    dpu: bool = True,
    progress: Progress = lambda layers, _: layers,
) -> Model:
    """Replace the CPU's form and, if asked, the DPU's. A few maps of every pair are in memory."""
    patches, layers = checked_pairs(model, list(pairs)), model.graph.layers
    for_cpu = CpuQuantiser(model, patches)
    for seen in float_pass(model, patches, progress(layers, "calibrating")):
        for_cpu.add(*seen)
    model = replace(model, int8=for_cpu.form())
    if not dpu:
        return model
    for_dpu = DpuQuantiser(model, patches, for_cpu.ranges)
    for seen in float_pass(model, patches, progress(layers, "fine-tuning for the DPU")):
        for_dpu.add(*seen)
    return replace(model, dpu=for_dpu.form)
