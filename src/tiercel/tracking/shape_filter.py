"""DSST's filter along one axis of shape: scale, aspect ratio or rotation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any

import numpy as np

from tiercel.executors.compile import rule
from tiercel.tracking.batch import Batch
from tiercel.tracking.fourier import fourier, offsets
from tiercel.tracking.grid import fit_grid
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Axis
from tiercel.tracking.scalars import like
from tiercel.tracking.steps import Layout

_REGULARISATION = 0.01
_LEARNING = 1.25  # times the learning rate
_LEAST_CELLS = 3
_RESHAPE_POWER = 1.5
_NOISE = 0.05  # samples: acting on less would make a still box quiver


class ShapeFilter(ABC):
    """Correlates a row of warped patches with the row that it has learned.

    This is its geometry and its tables. An executor adds the arithmetic.
    """

    def __init__(self, axis: Axis, pose: Pose) -> None:
        self._step, count = axis.step, axis.samples
        grid = fit_grid(pose.width, pose.height, axis.cells, _LEAST_CELLS)
        warps = tuple(self._warp(index - count // 2) for index in range(count))
        self._layout = Layout(*grid, warps, centring=axis.centring)
        self._fourier = fourier(1, count)
        self._taper = np.ones(grid, np.float32)
        label = np.exp(-0.5 * (offsets(count)[None] / axis.label_sigma) ** 2)
        self._label = self._fourier.forward(label)
        self._shift = 0.0

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    async def measure(self, batch: Batch, pose: Pose) -> float:
        """Find how the target's shape differs from `pose`; return the response there."""
        peak = await self._peak(batch, pose)
        self._shift = peak[0]
        return max(peak[1], 0.0)

    def reshaped(self, pose: Pose, confidence: float) -> Pose:
        """`pose` after the measured change, or less of it as confidence falls."""
        share = confidence**_RESHAPE_POWER
        return pose.warped(*self._warp(self._shift * share)) if abs(self._shift) > _NOISE else pose

    def centre_on(self, batch: Batch, pose: Pose) -> None:
        """Take samples with the target's shape in their middle, to learn from."""
        self._sample(batch, pose)
        self._shift = 0.0

    def learn(self, batch: Batch, rate: float) -> None:
        """From the measured samples, shifted so that the target's shape is in their middle."""
        self._blend(batch, min(rate * _LEARNING, 1.0))

    def _warp(self, steps: float) -> tuple[float, float, float]:
        wider, taller, turn = self._step
        return math.exp(wider * steps), math.exp(taller * steps), turn * steps

    @abstractmethod
    def _peak(self, batch: Batch, pose: Pose) -> Awaitable[Sequence[float]]:
        """Its distance in samples from the middle one, then its response."""

    @abstractmethod
    def _sample(self, batch: Batch, pose: Pose) -> None: ...

    @abstractmethod
    def _blend(self, batch: Batch, rate: float) -> None: ...


@rule
def whitened(product: Any, learned_power: Any) -> Any:
    """The response at a frequency, from the product of the label, the sample and the template."""
    return product / (learned_power + like(learned_power, _REGULARISATION))
