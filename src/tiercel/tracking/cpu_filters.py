"""The filters' arithmetic on the CPU: NumPy on small planes, and a `Template` for the rest."""

import math
from collections.abc import Callable

import numpy as np

from tiercel.tracking.batch import Batch
from tiercel.tracking.colour_model import ColourModel
from tiercel.tracking.cpu import CpuTemplate
from tiercel.tracking.grid import peak_offset, signed
from tiercel.tracking.pose import Pose
from tiercel.tracking.position_filter import PositionFilter, gaussian, ridge_weights, unchanged
from tiercel.tracking.presets import Axis, Preset
from tiercel.tracking.shape_filter import ShapeFilter, whitened
from tiercel.tracking.steps import Floats, Layout, Spectrum, Template


class CpuFilters:
    """The executor."""

    def __init__(self, new_template: Callable[[Layout], Template] = CpuTemplate) -> None:
        self._new_template = new_template

    def position(self, preset: Preset, pose: Pose) -> "CpuPositionFilter":
        return CpuPositionFilter(self._new_template, preset, pose)

    def shape(self, axis: Axis, pose: Pose) -> "CpuShapeFilter":
        return CpuShapeFilter(self._new_template, axis, pose)


class CpuPositionFilter(PositionFilter):
    """It never pauses, so glances take turns in the same buffers."""

    def __init__(
        self, new_template: Callable[[Layout], Template], preset: Preset, pose: Pose
    ) -> None:
        super().__init__(preset, pose)
        self._template = template = new_template(self._layout)
        self._weights, self._energy = np.zeros_like(self._label), 0.0
        self._colours = (
            ColourModel(template, self._grid, self._size) if preset.colour_weight else None
        )

    @property
    def nbytes(self) -> int:
        parts = self._template, self._taper, self._label, self._prior, self._weights, self._colours
        return sum(part.nbytes for part in parts if part is not None)

    def centre_on(self, batch: Batch, pose: Pose) -> None:
        _, self._power = self._template.sample(batch.pixels, self.window(pose), self._taper)
        self._shift = 0.0, 0.0

    async def _peak(
        self, batch: Batch, window: Pose, within: float, glance: bool
    ) -> tuple[float, float, float, float]:
        cross, self._power = self._template.sample(batch.pixels, window, self._taper)
        kernel = self._kernel(cross, self._energy + self._fourier.energy(self._power))
        score = response = self._fourier.inverse(self._weights * kernel)
        if self._colours:
            score = response + self._colour_weight * self._colours.scores()
        self._response = response
        merit = score * self._prior
        if within < math.inf:
            merit[self._squared_distances > within**2] = -math.inf
        row, column = map(signed, divmod(int(merit.argmax()), score.shape[1]), score.shape)
        at = (response if unchanged(response.item(row, column)) else score).item
        down = row + peak_offset(at(row - 1, column), at(row, column), at(row + 1, column))
        across = column + peak_offset(at(row, column - 1), at(row, column), at(row, column + 1))
        self._shift = down, across
        colour = self._colours.distinctness(row, column) if self._colours else 0.0
        return down, across, response.item(row, column), colour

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

    def learn(self, batch: Batch, rate: float) -> None:
        kernel = self._kernel(self._power, 2 * self._fourier.energy(self._power))
        self._weights += rate * (ridge_weights(self._label, kernel.real) - self._weights)
        power = self._template.learn(self._fourier.phase(*self._shift), rate)
        self._energy = self._fourier.energy(power)
        self.learn_colours(batch, rate)

    def learn_colours(self, batch: Batch, rate: float) -> None:
        if self._colours:
            self._colours.learn(round(self._shift[0]), round(self._shift[1]), rate)

    def _kernel(self, cross: Spectrum | Floats, energies: float) -> Spectrum:
        """The spectrum of the Gaussian kernel between two patches, over all shifts."""
        plane = gaussian(self._fourier.inverse(cross), energies, self._kernel_scale)
        return self._fourier.forward(plane)


class CpuShapeFilter(ShapeFilter):
    """It never pauses."""

    def __init__(self, new_template: Callable[[Layout], Template], axis: Axis, pose: Pose) -> None:
        super().__init__(axis, pose)
        self._template = new_template(self._layout)
        self._learned_power = np.zeros(self._label.shape, np.float32)

    @property
    def nbytes(self) -> int:
        return self._template.nbytes

    async def _peak(self, batch: Batch, pose: Pose) -> tuple[float, float]:
        self._sample(batch, pose)
        spectrum = whitened(self._label * self._cross.T, self._learned_power)
        response: list[float] = self._fourier.inverse(spectrum)[0].tolist()
        best = signed(response.index(max(response)), len(response))
        offset = peak_offset(response[best - 1], response[best], response[best + 1])
        return best + offset, response[best]

    def _sample(self, batch: Batch, pose: Pose) -> None:
        self._cross, self._power = self._template.sample(batch.pixels, pose, self._taper)

    def _blend(self, batch: Batch, rate: float) -> None:
        self._template.learn(self._fourier.phase(0.0, self._shift).T, rate)
        self._learned_power += rate * (self._power.T - self._learned_power)
