"""The kernelized correlation filter that finds the target, helped by its colours."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiercel.tracking.fourier import fourier, hann, offsets
from tiercel.tracking.grid import fit_grid, peak_offset
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Preset
from tiercel.tracking.steps import CHANNELS, COLOUR_BITS, Floats, Layout, Spectrum, Steps

_LEAST_CELLS = 12


class Match(NamedTuple):
    """The best place in one window."""

    pose: Pose
    response: float  # 1 for the learned appearance itself
    colour: float


class PositionFilter:
    """Gaussian-kernel KCF on a window of a fixed number of cells round the target."""

    def __init__(self, steps: Steps, preset: Preset, pixels: Any, pose: Pose) -> None:
        self._preset = preset
        side = math.sqrt(pose.width * pose.height)
        wider, taller = self._growth = tuple(
            1 + preset.padding * (side / length) ** preset.even_padding
            for length in (pose.width, pose.height)
        )
        rows, columns = fit_grid(
            pose.width * wider, pose.height * taller, preset.cells, _LEAST_CELLS
        )
        self._template = steps.template(Layout(rows, columns, brightness=preset.brightness))
        self._fourier = fourier(rows, columns)
        taper = np.outer(hann(rows), hann(columns))[None]
        self._learning_taper, self._search_taper = taper**preset.focus, taper**preset.look
        self._kernel_scale = 1 / (preset.kernel_sigma**2 * rows * columns * (CHANNELS - 1))

        tall, wide = rows / taller, columns / wider  # the target, in cells
        distance = (offsets(rows)[:, None] ** 2 + offsets(columns) ** 2) / (tall * wide)
        self._label = self._fourier.forward(np.exp(-0.5 * distance / preset.label_sigma**2))
        self._prior = np.exp(-preset.prior * distance)
        self._weights = np.zeros_like(self._label)
        self._unshifted = np.ones_like(self._label)
        self._energy = 0.0

        self._box_down, self._box_across = _box_means(rows, tall), _box_means(columns, wide).T
        inside = np.outer(
            _box_means(rows, tall * preset.inner)[0], _box_means(columns, wide * preset.inner)[0]
        )
        box = np.outer(self._box_down[0], self._box_across[:, 0])
        outside = 1 - box / box.max()
        self._regions = np.array([inside, outside / outside.sum()], np.float32)
        self._histograms = np.zeros((2, 1 << 3 * COLOUR_BITS), np.float32)
        self.learn(pixels, pose, 1.0)

    @property
    def nbytes(self) -> int:
        arrays = (each for each in vars(self).values() if isinstance(each, np.ndarray))
        return self._template.nbytes + sum(array.nbytes for array in arrays)

    def window(self, pose: Pose) -> Pose:
        return pose.warped(*self._growth)

    def locate(self, pixels: Any, pose: Pose) -> Match:
        preset, window = self._preset, self.window(pose)
        cross, power = self._template.sample(pixels, window, self._search_taper)
        kernel = self._kernel(cross, self._energy + self._fourier.energy(power))
        score = response = self._fourier.inverse(self._weights * kernel)
        colour = response
        if preset.colour_weight:
            likelihood = self._template.colour_likelihood(self._histograms)
            colour = self._box_down @ likelihood @ self._box_across
            score = response + preset.colour_weight * colour
        rows, columns = score.shape
        row, column = divmod(int((score * self._prior).argmax()), columns)
        row, column = row - rows * (2 * row >= rows), column - columns * (2 * column >= columns)
        at = score.item
        down = row + peak_offset(at(row - 1, column), at(row, column), at(row + 1, column))
        across = column + peak_offset(at(row, column - 1), at(row, column), at(row, column + 1))
        found = window.moved(across / columns, down / rows)
        return Match(
            pose.at(found.x, found.y), response.item(row, column), colour.item(row, column)
        )

    def learn(self, pixels: Any, pose: Pose, rate: float) -> None:
        preset = self._preset
        _, power = self._template.sample(pixels, self.window(pose), self._learning_taper)
        kernel = self._kernel(power, 2 * self._fourier.energy(power))
        self._weights += rate * (
            self._label / (kernel.real + preset.regularisation) - self._weights
        )
        self._energy = self._fourier.energy(self._template.learn(self._unshifted, rate))
        if preset.colour_weight:
            rate = min(rate * preset.colour_learning, 1.0)
            self._template.count_colours(self._regions, self._histograms, rate)

    def relearn_colours(self, pixels: Any, pose: Pose) -> None:
        self._template.sample(pixels, self.window(pose), self._learning_taper)
        self._template.count_colours(self._regions, self._histograms, 1.0)

    def _kernel(self, cross: Any, energies: float) -> Spectrum:
        """The spectrum of the Gaussian kernel between two patches, over all shifts."""
        closeness = np.minimum(2 * self._fourier.inverse(cross) - energies, 0)
        return self._fourier.forward(np.exp(closeness * self._kernel_scale))


def _box_means(size: int, length: float) -> Floats:
    """Row `i` averages `length` cells round the point `offsets(size)[i]` from the middle."""
    distance = np.abs(np.arange(size) - (size - 1) / 2 - offsets(size)[:, None])
    cover = np.clip(length / 2 + 0.5 - distance, 0, 1)
    return np.asarray(cover / cover[0].sum(), np.float32)
