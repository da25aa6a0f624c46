"""The DPU's arithmetic, exactly: what a KV260 executor must reproduce bit for bit.

Every map is int8. Products are summed without loss, the bias is shifted up and added, and the sum
is shifted down with ties rounded up, then saturated.
"""

import functools
from collections.abc import Callable

import numpy as np

from tiercel.executors.kv260.dpu import requantise
from tiercel.models.array_layers import LEAK, convolve, select, weight_matrix
from tiercel.models.correlation import correlate
from tiercel.models.graph import Layer
from tiercel.models.model import DPU_PATCH_OFFSET, GATE_FIX_POINT, Array, DpuForm

_EXACT_IN_FLOAT32 = 1 << 24
_LEAK_BITS = 8
_SIXTH = 2731 / 16384


def round_half_away(values: Array) -> Array:
    """To int8, as the DPU's tools round weights and biases."""
    rounded = np.trunc(values + np.copysign(0.5, values, dtype=np.float64))
    return np.asarray(np.clip(rounded, -128, 127), np.int8)


def patch_to_int8(patch: Array) -> Array:
    return (patch.astype(np.int16) - DPU_PATCH_OFFSET).astype(np.int8)


def integer_layer(layer: Layer, form: DpuForm) -> Callable[..., Array]:
    """The function from the layer's int8 inputs to its int8 output."""
    if layer.selects:
        return functools.partial(select, layer)
    if layer.op == "hard_swish":
        table = _hard_swish_table(layer, form)
        return lambda source: table.take(source.view(np.uint8))
    sums, shift = _summation(layer, form), form.output_shift(layer)
    if layer.activation == "leaky":
        return lambda source: requantise(_leaked(sums(source)), shift + _LEAK_BITS)
    low = -128 if layer.activation == "none" else 0
    return lambda *inputs: requantise(sums(*inputs), shift, low)


def _leaked(sums: Array) -> Array:
    """Exact, with `_LEAK_BITS` more bits."""
    return np.asarray(sums * np.where(sums < 0, round(LEAK * 2**_LEAK_BITS), 2**_LEAK_BITS))


def _hard_swish_table(layer: Layer, form: DpuForm) -> Array:
    """For each byte. The gate is itself rounded to int8, so it never quite reaches 1."""
    integers = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.int32)
    values = integers * 2.0 ** -form.fix_points[layer.inputs[0]]
    gates = np.floor(np.clip(values + 3, 0, 6) * _SIXTH * 2**GATE_FIX_POINT + 0.5).clip(max=127)
    return requantise(integers * gates.astype(np.int32), form.output_shift(layer))


def _summation(layer: Layer, form: DpuForm) -> Callable[..., Array]:
    if layer.op == "correlate":
        # At most 16 x 16 products of 2 ** 14 each: float32 holds every partial sum exactly.
        return lambda features, kernel: correlate(features, kernel).astype(np.int32)
    if layer.op == "add":
        first, second = (form.sum_fix_point(layer) - form.fix_points[n] for n in layer.inputs)
        return lambda a, b: (a.astype(np.int32) << first) + (b.astype(np.int32) << second)
    weight, bias = form.weights[layer.name]
    # BLAS is far faster than NumPy's integer product, and exact while no sum can outgrow its type.
    largest_sum = 128 * int(np.abs(weight, dtype=np.int32).sum(axis=(1, 2, 3)).max())
    exact_type = np.float32 if largest_sum <= _EXACT_IN_FLOAT32 else np.float64
    matrix = weight_matrix(layer, weight, exact_type)
    shifted_bias = bias.astype(np.int32) << form.bias_shift(layer)
    return lambda source: convolve(layer, source, matrix).astype(np.int32) + shifted_bias
