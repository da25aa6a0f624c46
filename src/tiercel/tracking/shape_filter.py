"""DSST's filter along one axis of shape: scale, aspect ratio or rotation."""

import math
from typing import Any

import numpy as np

from tiercel.tracking.fourier import fourier, hann, offsets
from tiercel.tracking.grid import fit_grid, peak_offset
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Axis
from tiercel.tracking.steps import Layout, Steps

_REGULARISATION = 0.01
_LEAST_CELLS = 3


class ShapeFilter:
    """Correlates a row of warped patches with the row that it has learned."""

    def __init__(self, steps: Steps, axis: Axis, pixels: Any, pose: Pose) -> None:
        self._axis = axis
        count = axis.samples
        rows, columns = fit_grid(pose.width, pose.height, axis.cells, _LEAST_CELLS)
        warps = tuple(self._warp(index - count // 2) for index in range(count))
        self._template = steps.template(Layout(rows, columns, warps))
        self._fourier = fourier(1, count)
        self._taper = np.repeat(hann(count), rows * columns).reshape(count, rows, columns)
        label = np.exp(-0.5 * (offsets(count)[None] / axis.label_sigma) ** 2)
        self._label = self._fourier.forward(label)
        self._power = np.zeros(self._label.shape, np.float32)
        self.follow(pixels, pose, 1.0)

    @property
    def nbytes(self) -> int:
        return self._template.nbytes + self._taper.nbytes

    def follow(self, pixels: Any, pose: Pose, rate: float) -> Pose:
        """Return `pose` with the target's present shape, and learn from the same samples."""
        axis = self._axis
        region = pose.warped(axis.context, axis.context)
        cross, power = self._template.sample(pixels, region, self._taper)
        spectrum = self._label * cross.T / (self._power + _REGULARISATION)
        response = self._fourier.inverse(spectrum)[0].tolist()
        best = response.index(max(response))
        if best > axis.samples // 2:
            best -= axis.samples
        shift = best + peak_offset(response[best - 1], response[best], response[best + 1])
        if rate := min(rate * axis.learning, 1.0):
            self._template.learn(self._fourier.phase(0.0, shift).T, rate)
            self._power += rate * (power.T - self._power)
        return pose.warped(*self._warp(shift * axis.gain))

    def _warp(self, steps: float) -> tuple[float, float, float]:
        wider, taller, turn = self._axis.step
        return math.exp(wider * steps), math.exp(taller * steps), turn * steps
