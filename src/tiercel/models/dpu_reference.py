"""The DPU's arithmetic, exactly: what a KV260 executor must reproduce bit for bit.

Every map is int8. Products are summed without loss, the bias is shifted up and added, and the sum
is shifted down with ties rounded up, then saturated.
"""

from collections.abc import Callable

import numpy as np

from tiercel.models.array_layers import convolve, select, weight_matrix
from tiercel.models.correlation import correlate
from tiercel.models.graph import Layer
from tiercel.models.model import DPU_PATCH_OFFSET, Array, DpuForm

_EXACT_IN_FLOAT32 = 1 << 24


def round_half_away(values: Array) -> Array:
    """To int8, as the DPU's tools round weights and biases."""
    rounded = np.trunc(values + np.copysign(0.5, values, dtype=np.float64))
    return np.asarray(np.clip(rounded, -128, 127), np.int8)


def requantise(sums: Array, shift: int, low: int = -128) -> Array:
    """int32 sums divided by 2 ** shift, with ties rounded up, and saturated to int8."""
    scaled = (sums + (1 << shift >> 1)) >> shift if shift >= 0 else sums << -shift
    return np.asarray(np.clip(scaled, low, 127), np.int8)


def patch_to_int8(patch: Array) -> Array:
    return (patch.astype(np.int16) - DPU_PATCH_OFFSET).astype(np.int8)


def integer_layer(layer: Layer, form: DpuForm) -> Callable[..., Array]:
    """The function from the layer's int8 inputs to its int8 output."""
    if layer.selects:
        return lambda source: select(layer, source)
    sums, shift = _summation(layer, form), form.output_shift(layer)
    low = -128 if layer.activation == "none" else 0
    return lambda *inputs: requantise(sums(*inputs), shift, low)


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
