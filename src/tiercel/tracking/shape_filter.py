"""DSST's filter along one axis of shape: scale, aspect ratio or rotation."""

import math
from typing import Any

import numpy as np

from tiercel.tracking.fourier import fourier, offsets
from tiercel.tracking.grid import fit_grid, peak_offset, signed
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Axis
from tiercel.tracking.steps import Layout, Steps

_REGULARISATION = 0.01
_LEARNING = 1.25  # times the learning rate
_LEAST_CELLS = 3
_RESHAPE_POWER = 1.5
_NOISE = 0.05  # samples: acting on less would make a still box quiver


class ShapeFilter:
    """Correlates a row of warped patches with the row that it has learned."""

    def __init__(self, steps: Steps, axis: Axis, pixels: Any, pose: Pose) -> None:
        self._step, count = axis.step, axis.samples
        grid = fit_grid(pose.width, pose.height, axis.cells, _LEAST_CELLS)
        warps = tuple(self._warp(index - count // 2) for index in range(count))
        self._template = steps.template(Layout(*grid, warps, centring=axis.centring))
        self._fourier = fourier(1, count)
        self._taper = np.ones(grid, np.float32)
        label = np.exp(-0.5 * (offsets(count)[None] / axis.label_sigma) ** 2)
        self._label = self._fourier.forward(label)
        self._learned_power = np.zeros(self._label.shape, np.float32)
        self.measure(pixels, pose)
        self.learn(1.0)

    @property
    def nbytes(self) -> int:
        return self._template.nbytes

    def measure(self, pixels: Any, pose: Pose) -> float:
        """Find how the target's shape differs from `pose`; return the response there."""
        cross, self._power = self._template.sample(pixels, pose, self._taper)
        spectrum = self._label * cross.T / (self._learned_power + _REGULARISATION)
        response: list[float] = self._fourier.inverse(spectrum)[0].tolist()
        best = signed(response.index(max(response)), len(response))
        self._shift = best + peak_offset(response[best - 1], response[best], response[best + 1])
        return max(response[best], 0.0)

    def reshaped(self, pose: Pose, confidence: float) -> Pose:
        """`pose` after the measured change, or less of it as confidence falls."""
        share = confidence**_RESHAPE_POWER
        return pose.warped(*self._warp(self._shift * share)) if abs(self._shift) > _NOISE else pose

    def centre_on(self, pixels: Any, pose: Pose) -> None:
        """Take samples with the target's shape in their middle, to learn from."""
        _, self._power = self._template.sample(pixels, pose, self._taper)
        self._shift = 0.0

    def learn(self, rate: float) -> None:
        """From the measured samples, shifted so that the target's shape is in their middle."""
        rate = min(rate * _LEARNING, 1.0)
        self._template.learn(self._fourier.phase(0.0, self._shift).T, rate)
        self._learned_power += rate * (self._power.T - self._learned_power)

    def _warp(self, steps: float) -> tuple[float, float, float]:
        wider, taller, turn = self._step
        return math.exp(wider * steps), math.exp(taller * steps), turn * steps
