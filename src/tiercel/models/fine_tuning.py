"""Choose one convolution's int8 weights and bias so that its output stays near the float one.

The aim is AdaQuant's: the least squared error at the layer's output, given the inputs that the
quantised layers before it really produce. It is reached by least squares, not gradient descent.
Arrays lead with the group: one for a dense layer, one a channel for a depth-wise one.
"""

from typing import NamedTuple

import numpy as np

from tiercel.models.dpu_reference import round_half_away
from tiercel.models.model import MAX_BIAS_SHIFT, MAX_OUTPUT_SHIFT, Array

_BLOCK = 768  # inputs solved for at once
_DAMPING = 0.01
_SHIFTS_TRIED = 4


class Problem(NamedTuple):
    """Real values are in steps of the output map."""

    inputs: Array  # (groups, samples, inputs), int8
    targets: Array  # (groups, samples, outputs), before the activation
    weight: Array  # (groups, inputs, outputs)
    bias: Array  # (groups, 1, outputs)
    relevance: Array  # (groups, 1, outputs): how often the activation lets an error through


class Solution(NamedTuple):
    """The output is (inputs @ weight + (bias << bias_shift)) >> output_shift."""

    weight: Array
    bias: Array
    output_shift: int
    bias_shift: int


def least_error_exponent(values: Array, low: int, high: int, importance: Array | float = 1) -> int:
    """The power of two, within bounds, by which to multiply `values` before rounding to int8."""
    unclipped = int(np.floor(np.log2(127 / max(float(np.abs(values).max()), 1e-20))))

    def error(exponent: int) -> float:
        scaled = values * np.float32(2.0**exponent)
        lost = np.square(scaled - np.rint(scaled).clip(-128, 127)) * importance
        return float(lost.sum(dtype=np.float64)) / 4.0**exponent

    tried = {min(max(unclipped + extra, low), high) for extra in range(_SHIFTS_TRIED)}
    return min(sorted(tried), key=error)


def rounded(problem: Problem) -> Solution:
    """Each value at its nearest integer, under the scales of least error."""
    some = problem.inputs[:, :: max(1, problem.inputs.shape[1] // 512)]
    importance = some.var(axis=1, dtype=np.float32)[..., None] * problem.relevance + 1e-6
    shift = least_error_exponent(problem.weight, 0, MAX_OUTPUT_SHIFT, importance)
    bias = problem.bias * 2.0**shift
    bias_shift = -least_error_exponent(bias, -MAX_BIAS_SHIFT, 0, problem.relevance)
    weight = round_half_away(problem.weight * 2.0**shift)
    return Solution(weight, round_half_away(bias / 2.0**bias_shift), shift, bias_shift)


def fine_tuned(problem: Problem) -> Solution:
    """Each block of weights makes up for the errors before it, the rounded bias's included."""
    start = rounded(problem)
    gain, bias_unit = np.float32(2.0**start.output_shift), np.float32(2.0**start.bias_shift)
    weight = problem.weight * gain
    blocks = [slice(first, first + _BLOCK) for first in range(0, weight.shape[1], _BLOCK)]
    missing = problem.targets * gain - start.bias * bias_unit
    for block in blocks:
        missing -= problem.inputs[..., block].astype(np.float32) @ weight[:, block]
    # The fewer samples there are to each weight, the less they are trusted.
    damping = _DAMPING + weight.shape[1] / missing.shape[1]
    for block in blocks:
        inputs = problem.inputs[..., block].astype(np.float32)
        moments = _damped_moments(inputs, damping)
        best = weight[:, block] + np.linalg.solve(moments, _transposed(inputs) @ missing)
        integers = _round_in_turn(best, moments)
        missing -= inputs @ (integers - weight[:, block])
        weight[:, block] = integers
    bias = round_half_away(start.bias + missing.mean(axis=1, keepdims=True) / bias_unit)
    return start._replace(weight=weight.astype(np.int8), bias=bias)


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(1, 2)


def _damped_moments(inputs: Array, damping: float) -> Array:
    """The inputs' Gram matrices. The mean is taken apart, as float32 would drown the rest in it."""
    count, size = inputs.shape[1:]
    mean = inputs.mean(axis=1, keepdims=True, dtype=np.float64)
    centred = inputs - mean.astype(np.float32)
    scatter = (_transposed(centred) @ centred).astype(np.float64)
    typical = np.trace(scatter, axis1=1, axis2=2).reshape(-1, 1, 1) / size + count
    return np.asarray(scatter + count * _transposed(mean) * mean + damping * typical * np.eye(size))


def _round_in_turn(weight: Array, moments: Array) -> Array:
    """Round from the last input to the first, each making up for the errors so far."""
    factor = np.linalg.cholesky(moments)
    feedback = _transposed(factor / factor.diagonal(axis1=1, axis2=2)[:, None])
    feedback = np.ascontiguousarray(feedback, np.float32)
    integers, errors = np.zeros((2, *weight.shape), np.float32)
    for index in reversed(range(weight.shape[1])):
        own, later = slice(index, index + 1), slice(index + 1, None)
        wanted = weight[:, own] + feedback[:, own, later] @ errors[:, later]
        integers[:, own] = round_half_away(wanted)
        errors[:, own] = weight[:, own] - integers[:, own]
    return np.asarray(integers)
