"""The heavy steps on the CPU: buffers, and the order in which the kernels run."""

import functools
import math

import numpy as np

from tiercel.executors.memory import aligned_zeros
from tiercel.tracking import colours, fhog, spectra
from tiercel.tracking.crop import Pixels, crop, pixel_grid
from tiercel.tracking.fourier import transform_matrices
from tiercel.tracking.pose import Pose
from tiercel.tracking.steps import CELL, CHANNELS, Floats, Layout, Spectrum


class CpuTemplate:
    """One filter's template, and room to work on its samples."""

    def __init__(self, layout: Layout) -> None:
        rows, columns, count = layout.rows, layout.columns, len(layout.warps) or 1
        self._brightness = float(layout.brightness)
        (self._warps, self._grid), matrices = _tables(layout), transform_matrices(layout)
        self._patches = np.zeros((3, count, rows * CELL, columns * CELL), np.uint8)
        self._headings = np.zeros(self._patches[0].size, np.uint8)
        self._norms = np.empty((rows + 1, columns + 1), np.float32)
        self._likelihood = np.empty((rows, columns), np.float32)

        cells = count, rows, columns, CHANNELS
        if layout.warps:
            shape = count // 2 + 1, 2, 1, rows * columns * CHANNELS
        else:
            shape = rows, 2, columns // 2 + 1, CHANNELS
        # Steps write to each of two buffers in turn, so that a frame's work stays in the cache.
        template, first, second = (aligned_zeros(math.prod(shape), np.float32) for _ in range(3))
        self._template = template.reshape(shape)
        self._magnitudes = second
        self._cells = first[: math.prod(cells)].reshape(cells)
        if layout.warps:
            features = self._cells.reshape(1, count, -1)
            self._passes = [(matrices[0], features, second.reshape(1, -1, shape[3]))]
        else:
            by_row = 1, 2 * rows, -1
            self._passes = [
                (matrices[0], self._cells[0], second.reshape(rows, -1, CHANNELS)),
                (matrices[1], second.reshape(by_row), first.reshape(by_row)),
            ]
        self._sample = self._passes[-1][2].reshape(shape)
        self._cross = np.empty((shape[0], shape[2]), np.complex64)
        self._power = np.empty(self._cross.shape, np.float32)
        self._template_power = np.empty_like(self._power)

    @property
    def nbytes(self) -> int:
        small = self._norms, self._likelihood, self._cross, self._power, self._template_power
        large = self._patches, self._headings
        return 3 * self._template.nbytes + sum(array.nbytes for array in (*small, *large))

    def sample(self, pixels: Pixels, pose: Pose, taper: Floats) -> tuple[Spectrum, Floats]:
        self._cut(pixels, pose)
        fhog.gradients(self._patches, self._magnitudes, self._headings)
        fhog.histograms(self._magnitudes, self._headings, self._cells)
        fhog.normalise(self._cells, self._patches, taper, self._brightness, self._norms)
        for operands in self._passes:
            spectra.multiply(*operands)
        spectra.correlate(self._sample, self._template, self._cross, self._power)
        return self._cross, self._power

    def learn(self, phase: Spectrum, rate: float) -> Floats:
        spectra.blend(self._sample, phase, rate, self._template, self._template_power)
        return self._template_power

    def count_colours(self, weights: Floats, histograms: Floats, rate: float) -> None:
        colours.count_colours(self._patches, weights, histograms, rate)

    def colour_likelihood(self, histograms: Floats) -> Floats:
        colours.colour_likelihood(self._patches, histograms, self._likelihood)
        return self._likelihood

    def _cut(self, pixels: Pixels, pose: Pose) -> None:
        crop(*pixels, tuple(pose), self._warps, self._grid, self._patches)


@functools.lru_cache(maxsize=64)
def _tables(layout: Layout) -> tuple[Floats, Floats]:
    """The warps and the pixel grid."""
    warps = np.array(layout.warps or [(1, 1, 0)], np.float32)
    return warps, pixel_grid(layout.rows * CELL, layout.columns * CELL)
