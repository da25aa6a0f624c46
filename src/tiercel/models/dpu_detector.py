"""Quantise a detector's body for the DPU.

The DPU has no sigmoid, so a hard swish takes the place of SiLU. It lets no gain through, so only
the last maps have a scale for each channel, which the CPU undoes. Maps that are pooled, enlarged or
joined share a fix point: the DPU then only copies.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tiercel.image import Image
from tiercel.models.array_layers import LEAK
from tiercel.models.calibration import Samples, float_layer
from tiercel.models.dpu_fitting import Fitter
from tiercel.models.dpu_lowering import Body
from tiercel.models.dpu_program import Program
from tiercel.models.errors import ModelError
from tiercel.models.fine_tuning import least_error_exponent
from tiercel.models.graph import PATCH, Layer, joined
from tiercel.models.model import MAX_ADD_SHIFT, SWISH_FIX_POINTS, Array
from tiercel.models.quantisation import Progress
from tiercel.models.ranges import with_headroom

# hard_swish(g x) / g is nearest to SiLU at about this g, by which every map is therefore enlarged.
_SILU_GAIN = 1.15
_OUTPUT_MARGIN = 1.25
_SWISH_FLOOR = -3.0  # a hard swish is 0 below this
# Values are counted by the upper half of their float32, so the rare large ones are all seen.
_BINS = 1 << 16
_BIN_CENTRES = (np.arange(_BINS, dtype=np.uint32) << 16 | 1 << 15).view(np.float32)


def quantise_body(
    body: Body, pictures: Sequence[Image], progress: Progress
) -> tuple[Program, dict[str, Array]]:
    """The program, and what one integer is worth in each channel of its outputs."""
    read = {name for layer in body.layers for name in layer.inputs}
    swishes = {layer.name for layer in body.layers if layer.op == "hard_swish"}
    gain = _SILU_GAIN if swishes <= body.silus else 1.0
    counts, last_steps = {}, {}
    for layer, _, maps in float_maps(body, pictures, progress(body.layers, "calibrating")):
        if not all(np.isfinite(each).all() for each in maps):
            raise ModelError(f"the network overflows at {layer.name}: its weights are damaged")
        counts[layer.name] = sum((_counted(each * gain) for each in maps), np.zeros(_BINS))
        if layer.weighted and layer.name not in read:
            peaks = np.max([np.abs(each).max(axis=(0, 1)) for each in maps], axis=0)
            last_steps[layer.name] = with_headroom(peaks) * np.float32(_OUTPUT_MARGIN / 127)
    fix_points = _fix_points(body.layers, counts)
    fitter = Fitter(body.layers, body.weights, [[each] for each in pictures])
    for layer, sources, _ in float_maps(body, pictures, progress(body.layers, "fine-tuning")):
        fix_point = fix_points[layer.name]
        steps = np.full(layer.channels, 2.0**-fix_point / gain, np.float32)
        fitter.add(layer, sources, fix_point, last_steps.get(layer.name, steps))
    outputs = tuple(body.outputs.values())
    program = Program("detector", {PATCH: body.picture}, body.layers, outputs, fitter.form)
    return program, {name: fitter.steps[name] for name in outputs}


def float_maps(
    body: Body, pictures: Sequence[Image], layers: Iterable[Layer]
) -> Iterator[tuple[Layer, list[Array], list[Array]]]:
    """Each layer of the original network in turn, with every picture's first input and output."""
    samples = Samples(body.layers, [[each] for each in pictures])
    for layer in layers:
        sources = samples.inputs(layer)[0]
        yield layer, sources, samples.advance(layer, _float_layer(layer, body))


def _float_layer(layer: Layer, body: Body) -> Callable[..., Array]:
    if layer.name in body.silus:
        return lambda values: values / 2 * (1 + np.tanh(values / 2))
    if layer.op == "hard_swish":
        return lambda values: values * (values / 6 + 0.5).clip(0, 1)
    function = float_layer(layer, body.weights)
    if layer.activation == "leaky":
        return lambda source: np.maximum(sums := function(source), sums * LEAK)
    return function


def _counted(values: Array) -> Array:
    halves = np.ascontiguousarray(values, np.float32).view(np.uint32).ravel() >> 16
    return np.bincount(halves, minlength=_BINS)


def _fix_points(layers: Sequence[Layer], counts: dict[str, Array]) -> dict[str, int]:
    ties = [{layer.name, *layer.inputs} for layer in layers if layer.selects]
    groups = joined([*({name} for name in counts), *ties])
    fix_points: dict[str, int] = {}
    linear = {name for layer in layers if layer.op != "hard_swish" for name in layer.inputs}
    gated = {layer.inputs[0] for layer in layers if layer.op == "hard_swish"} - linear
    for group in groups:
        count = np.sum([counts[name] for name in sorted(group)], axis=0)
        values = _BIN_CENTRES[count > 0].clip(min=_SWISH_FLOOR if group <= gated else -np.inf)
        best = least_error_exponent(values, *SWISH_FIX_POINTS, count[count > 0])
        fix_points |= dict.fromkeys(group, best)
    # The DPU shifts these layers' maps only so far against each other. The finer give way.
    near = [{each.name, *each.inputs} for each in layers if each.op in ("add", "hard_swish")]
    bounds = [*((each, MAX_ADD_SHIFT) for each in near), *((each, 0) for each in groups)]
    before: dict[str, int] = {}
    while fix_points != before:
        before = dict(fix_points)
        for names, gap in bounds:
            finest = min(fix_points[name] for name in names) + gap
            fix_points |= {name: min(fix_points[name], finest) for name in names}
    return fix_points
