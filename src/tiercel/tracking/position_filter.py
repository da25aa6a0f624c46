"""The kernelized correlation filter that finds the target, helped by its colours."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiercel.executors.compile import rule
from tiercel.tracking.batch import Batch
from tiercel.tracking.fourier import fourier, hann, offsets
from tiercel.tracking.grid import fit_grid
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Preset
from tiercel.tracking.scalars import exp, like
from tiercel.tracking.steps import CHANNELS, Layout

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


class PositionFilter(ABC):
    """Gaussian-kernel KCF on a window of a fixed number of cells round the target.

    This is its geometry and its tables. An executor adds the arithmetic.
    """

    def __init__(self, preset: Preset, pose: Pose) -> None:
        stretch = math.sqrt(pose.height / pose.width) if preset.even_padding else 1.0
        self._growth = wider, taller = 1 + _PADDING * stretch, 1 + _PADDING / stretch
        window = self.window(pose)
        rows, columns = self._grid = fit_grid(
            window.width, window.height, preset.cells, _LEAST_CELLS
        )
        self._layout = Layout(rows, columns, brightness=preset.brightness)
        self._fourier = fourier(rows, columns)
        self._taper = np.outer(hann(rows), hann(columns))
        self._kernel_scale = 1 / (_KERNEL_SIGMA**2 * rows * columns * (CHANNELS - 1))

        self._size = rows / taller, columns / wider  # the target's, in cells
        squared = (offsets(rows)[:, None] ** 2 + offsets(columns) ** 2) / math.prod(self._size)
        self._label = self._fourier.forward(np.exp(-0.5 * squared / preset.label_sigma**2))
        self._prior = np.exp(-preset.distance_penalty * squared)
        self._squared_distances = squared
        self._colour_weight = preset.colour_weight

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    def window(self, pose: Pose) -> Pose:
        return pose.warped(*self._growth)

    async def locate(
        self, batch: Batch, pose: Pose, within: float = math.inf, *, glance: bool = False
    ) -> Match:
        """The best place no further from `pose` than `within` times the target's mean side.

        Several glances may be under way together, and none can be learned from.
        """
        window = pose.warped(*self._growth)
        down, across, response, colour = await self._peak(batch, window, within, glance)
        shift = math.hypot(down, across)
        if shift > _NOISE:
            pose = pose.at(*window.point(across / self._grid[1], down / self._grid[0]))
        return Match(pose, shift, max(response, 0.0), colour)

    @abstractmethod
    def centre_on(self, batch: Batch, pose: Pose) -> None:
        """Take a sample with the target in its middle, to learn from."""

    @abstractmethod
    def learn(self, batch: Batch, rate: float) -> None:
        """From the latest sample, shifted so that the target is in its middle."""

    @abstractmethod
    def learn_colours(self, batch: Batch, rate: float) -> None: ...

    @abstractmethod
    def _peak(
        self, batch: Batch, window: Pose, within: float, glance: bool
    ) -> Awaitable[Sequence[float]]:
        """Its cells down and across from the window's middle, its response and its colour."""


@rule
def gaussian(correlation: Any, energies: Any, scale: Any) -> Any:
    """The kernel between two patches at a shift, given the sum of their energies."""
    return exp(np.minimum(correlation + correlation - energies, like(energies, 0)) * scale)


@rule
def ridge_weights(label: Any, kernel: Any) -> Any:
    """Those that turn the kernel of a sample with itself into the label, at a frequency."""
    return label / (abs(kernel) + like(kernel, _REGULARISATION))


@rule
def unchanged(response: Any) -> Any:
    """If so, the response alone places the peak between cells.

    The colour score leans to one side, so a still target would drift if it set the fraction.
    """
    return response > like(response, _UNCHANGED)
