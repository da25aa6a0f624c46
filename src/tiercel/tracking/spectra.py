"""Transform, compare and blend spectra, with channels across the lanes.

A spectrum is (row frequency, real or imaginary, column frequency, channel). At these sizes a
Fourier transform is quick as a matrix product, which also takes any length.
"""

from typing import Any

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, filled, load, store
from tiercel.executors.simd import LANES, lane_sum, span
from tiercel.tracking.steps import Floats, Spectrum


@kernel
def multiply(matrix: Floats, stack: Floats, results: Floats) -> None:
    """`results = matrix @ stack`, four rows by one vector: more would not fit AVX2's registers."""
    count, depth, width = stack.shape
    rows = len(matrix)
    for item in range(count):
        for column in range(0, width, LANES):
            for start in range(0, rows, 4):
                row = min(start, rows - 4)
                a = b = c = d = filled(load(stack, span(0)), 0)
                for k in range(depth):
                    values = load(stack, span((item * depth + k) * width + column))
                    a, b = a + values * matrix[row, k], b + values * matrix[row + 1, k]
                    c, d = c + values * matrix[row + 2, k], d + values * matrix[row + 3, k]
                out = (item * rows + row) * width + column
                store(results, span(out), a)
                store(results, span(out + width), b)
                store(results, span(out + 2 * width), c)
                store(results, span(out + 3 * width), d)


@rule
def products(a: Values, b: Values, c: Values, d: Values) -> tuple[Values, Values, Values]:
    """The two parts of (a + bi)(c - di), and |a + bi|²."""
    return a * c + b * d, b * c - a * d, a * a + b * b


@rule
def blended(old: Any, keep: Any, new: Any, factor: Any) -> tuple[Values, Values]:
    """`old * keep + new * factor`, where all but `keep` are complex pairs."""
    (a, b), (cos, sin) = new, factor
    return old[0] * keep + a * cos - b * sin, old[1] * keep + a * sin + b * cos


@kernel
def correlate(sample: Floats, template: Floats, cross: Spectrum, power: Floats) -> None:
    """Sum `sample * conj(template)` and `|sample|²` over the channels."""
    rows, _, columns, channels = sample.shape
    for row in range(rows):
        for column in range(columns):
            real = imaginary = energy = filled(load(sample, span(0)), 0)
            for channel in range(0, channels, LANES):
                at = span((2 * row * columns + column) * channels + channel)
                a, b = load(sample, at), load(sample, at + columns * channels)
                c, d = load(template, at), load(template, at + columns * channels)
                terms = products(a, b, c, d)
                real, imaginary, energy = real + terms[0], imaginary + terms[1], energy + terms[2]
            cross[row, column] = complex(lane_sum(real), lane_sum(imaginary))
            power[row, column] = lane_sum(energy)


@kernel
def blend(sample: Floats, phase: Spectrum, rate: float, template: Floats, power: Floats) -> None:
    """Move `template` towards `sample * phase`, and sum its `|template|²` over the channels."""
    rows, _, columns, channels = sample.shape
    for row in range(rows):
        for column in range(columns):
            cos, sin = phase[row, column].real * rate, phase[row, column].imag * rate
            energy = filled(load(sample, span(0)), 0)
            for channel in range(0, channels, LANES):
                at = span((2 * row * columns + column) * channels + channel)
                new = load(sample, at), load(sample, at + columns * channels)
                old = load(template, at), load(template, at + columns * channels)
                c, d = blended(old, 1 - rate, new, (cos, sin))
                store(template, at, c)
                store(template, at + columns * channels, d)
                energy += c * c + d * d
            power[row, column] = lane_sum(energy)
