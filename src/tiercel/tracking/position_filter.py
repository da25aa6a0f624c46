"""The kernelized correlation filter that finds the target, helped by its colours."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiercel.tracking.colour_model import ColourModel
from tiercel.tracking.fourier import fourier, hann, offsets
from tiercel.tracking.grid import fit_grid, peak_offset, signed
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Preset
from tiercel.tracking.steps import CHANNELS, Floats, Layout, Spectrum, Steps

_PADDING = 1.5  # the window exceeds the target by this many times its size
_KERNEL_SIGMA = 0.5
_REGULARISATION = 1e-4
_LEAST_CELLS = 12
_NOISE = 0.02  # cells: acting on less would make a still box quiver
_UNCHANGED = 0.7  # a target that responds this well looks as it did


class Match(NamedTuple):
    """The best place in one window."""

    pose: Pose
    shift: float  # cells from the window's middle
    response: float  # 1 for the learned appearance itself
    colour: float


class PositionFilter:
    """Gaussian-kernel KCF on a window of a fixed number of cells round the target."""

    def __init__(self, steps: Steps, preset: Preset, pixels: Any, pose: Pose) -> None:
        stretch = math.sqrt(pose.height / pose.width) if preset.even_padding else 1.0
        self._growth = wider, taller = 1 + _PADDING * stretch, 1 + _PADDING / stretch
        window = self.window(pose)
        rows, columns = grid = fit_grid(window.width, window.height, preset.cells, _LEAST_CELLS)
        self._template = steps.template(Layout(rows, columns, brightness=preset.brightness))
        self._fourier = fourier(rows, columns)
        self._taper = np.outer(hann(rows), hann(columns))
        self._kernel_scale = 1 / (_KERNEL_SIGMA**2 * rows * columns * (CHANNELS - 1))

        size = rows / taller, columns / wider  # the target's, in cells
        squared = (offsets(rows)[:, None] ** 2 + offsets(columns) ** 2) / math.prod(size)
        self._label = self._fourier.forward(np.exp(-0.5 * squared / preset.label_sigma**2))
        self._prior = np.exp(-preset.distance_penalty * squared)
        self._squared_distances = squared
        self._weights = np.zeros_like(self._label)
        self._energy = 0.0
        self._colour_weight = preset.colour_weight
        self._colours = ColourModel(self._template, grid, size) if preset.colour_weight else None
        self.centre_on(pixels, pose)
        self.learn(1.0)

    @property
    def nbytes(self) -> int:
        parts = self._template, self._taper, self._label, self._prior, self._weights, self._colours
        return sum(part.nbytes for part in parts if part is not None)

    def window(self, pose: Pose) -> Pose:
        return pose.warped(*self._growth)

    def centre_on(self, pixels: Any, pose: Pose) -> None:
        """Take a sample with the target in its middle, to learn from."""
        self._cross, self._power = self._template.sample(pixels, self.window(pose), self._taper)
        self._shift = 0.0, 0.0

    def locate(self, pixels: Any, pose: Pose, within: float = math.inf) -> Match:
        """The best place no further from `pose` than `within` times the target's mean side."""
        self.centre_on(pixels, pose)
        kernel = self._kernel(self._cross, self._energy + self._fourier.energy(self._power))
        score = response = self._fourier.inverse(self._weights * kernel)
        if self._colours:
            score = response + self._colour_weight * self._colours.scores()
        self._response = response
        rows, columns = score.shape
        merit = score * self._prior
        if within < math.inf:
            merit[self._squared_distances > within**2] = -math.inf
        row, column = map(signed, divmod(int(merit.argmax()), columns), score.shape)
        # The colour score leans to one side, so a still target would drift if it set the fraction.
        at = (response if response.item(row, column) > _UNCHANGED else score).item
        down = row + peak_offset(at(row - 1, column), at(row, column), at(row + 1, column))
        across = column + peak_offset(at(row, column - 1), at(row, column), at(row, column + 1))
        self._shift = down, across
        shift = math.hypot(down, across)
        found = self.window(pose).moved(across / columns, down / rows) if shift > _NOISE else pose
        return Match(
            pose.at(found.x, found.y),
            shift,
            max(response.item(row, column), 0.0),
            self._colours.distinctness(row, column) if self._colours else 0.0,
        )

    def responses_near(self, pose: Pose, x: Floats, y: Floats) -> Floats:
        """After `locate` on an upright `pose`: the best response within a cell of each point."""
        window, (rows, columns) = self.window(pose), self._response.shape
        down = np.rint((y - pose.y) * (rows / window.height)).astype(int)
        across = np.rint((x - pose.x) * (columns / window.width)).astype(int)
        spread = self._response
        for axis in 0, 1:
            spread = np.max([np.roll(spread, shift, axis) for shift in (-1, 0, 1)], axis=0)
        inside = (2 * np.abs(down) < rows) & (2 * np.abs(across) < columns)
        return np.where(inside, spread[down % rows, across % columns].clip(0), np.float32(0))

    def learn(self, rate: float) -> None:
        """From the latest sample, shifted so that the target is in its middle."""
        kernel = self._kernel(self._power, 2 * self._fourier.energy(self._power))
        weights = self._label / (np.abs(kernel.real) + _REGULARISATION)
        self._weights += rate * (weights - self._weights)
        power = self._template.learn(self._fourier.phase(*self._shift), rate)
        self._energy = self._fourier.energy(power)
        self.learn_colours(rate)

    def learn_colours(self, rate: float) -> None:
        if self._colours:
            self._colours.learn(round(self._shift[0]), round(self._shift[1]), rate)

    def _kernel(self, cross: Spectrum | Floats, energies: float) -> Spectrum:
        """The spectrum of the Gaussian kernel between two patches, over all shifts."""
        closeness = np.minimum(2 * self._fourier.inverse(cross) - energies, 0)
        return self._fourier.forward(np.exp(closeness * self._kernel_scale))
