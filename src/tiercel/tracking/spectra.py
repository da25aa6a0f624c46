"""Transform, compare and blend spectra, with channels across the lanes.

A spectrum is (row frequency, real or imaginary, column frequency, channel). At these sizes a
Fourier transform is quick as a matrix product, which also takes any length.
"""

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, filled, load, store
from tiercel.executors.simd import LANES, span
from tiercel.tracking.steps import Floats, Spectrum
from tiercel.tracking.vectors import total


@rule
def _store_pair(array: Floats, at: int, low: Values, high: Values) -> None:
    store(array, span(at), low)
    store(array, span(at + LANES), high)


@kernel
def multiply(matrix: Floats, stack: Floats, products: Floats) -> None:
    """`products = matrix @ stack`, four rows by two vectors at a time."""
    count, depth, width = stack.shape
    rows = len(matrix)
    for item in range(count):
        for column in range(0, width, 2 * LANES):
            for start in range(0, rows, 4):
                row = min(start, rows - 4)
                a = b = c = d = e = f = g = h = filled(load(stack, span(0)), 0)
                for k in range(depth):
                    at = span((item * depth + k) * width + column)
                    low, high = load(stack, at), load(stack, at + LANES)
                    a, b = a + low * matrix[row, k], b + high * matrix[row, k]
                    c, d = c + low * matrix[row + 1, k], d + high * matrix[row + 1, k]
                    e, f = e + low * matrix[row + 2, k], f + high * matrix[row + 2, k]
                    g, h = g + low * matrix[row + 3, k], h + high * matrix[row + 3, k]
                out = (item * rows + row) * width + column
                _store_pair(products, out, a, b)
                _store_pair(products, out + width, c, d)
                _store_pair(products, out + 2 * width, e, f)
                _store_pair(products, out + 3 * width, g, h)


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
                real += a * c + b * d
                imaginary += b * c - a * d
                energy += a * a + b * b
            cross[row, column] = complex(total(real), total(imaginary))
            power[row, column] = total(energy)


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
                a, b = load(sample, at), load(sample, at + columns * channels)
                c = load(template, at) * (1 - rate) + a * cos - b * sin
                d = load(template, at + columns * channels) * (1 - rate) + a * sin + b * cos
                store(template, at, c)
                store(template, at + columns * channels, d)
                energy += c * c + d * d
            power[row, column] = total(energy)
