"""Staple's colour score: how far a box holds the target's colours and not its surroundings'."""

from typing import Any

import numpy as np

from tiercel.executors.compile import rule
from tiercel.tracking.colours import BINS
from tiercel.tracking.fourier import offsets
from tiercel.tracking.scalars import like
from tiercel.tracking.steps import Floats, Template

_LEARNING = 2.0  # times the learning rate


class ColourModel:
    """Histograms of the target and of the rest of the window, from a template's latest sample."""

    def __init__(
        self, template: Template, grid: tuple[int, int], size: tuple[float, float]
    ) -> None:
        """`grid` is the window's rows and columns of cells, and `size` the target's."""
        self._template = template
        self._down, self._across = map(box_means, grid, size)
        self._histograms = np.zeros((2, BINS), np.float32)
        self._regions = np.empty((2, *grid), np.float32)
        self._likelihood = np.zeros(grid, np.float32)

    @property
    def nbytes(self) -> int:
        return self._histograms.nbytes + self._regions.nbytes

    def scores(self) -> Floats:
        """The mean likelihood in the target's box, at each shift from the window's middle."""
        self._likelihood = self._template.colour_likelihood(self._histograms)
        return self._down @ self._likelihood @ self._across.T

    def distinctness(self, row: int, column: int) -> float:
        """The last `scores` at one shift, counting only what is above even odds."""
        return float(self._down[row] @ np.maximum(self._likelihood - 0.5, 0) @ self._across[column])

    def learn(self, row: int, column: int, rate: float) -> None:
        """The target is at that shift."""
        inside, outside = self._regions
        np.multiply(self._down[row, :, None], self._across[column], out=inside)
        np.subtract(inside.max(), inside, out=outside)
        outside /= outside.sum()
        self._template.count_colours(self._regions, self._histograms, colour_rate(rate))


@rule
def colour_rate(rate: Any) -> Any:
    return min(rate * like(rate, _LEARNING), like(rate, 1.0))


def box_means(size: int, length: float) -> Floats:
    """Row `i` averages `length` cells round the point `offsets(size)[i]` from the middle."""
    distance = np.abs(np.arange(size) - (size - 1) / 2 - offsets(size)[:, None])
    cover = np.clip(length / 2 + 0.5 - distance, 0, 1)
    return np.asarray(cover / cover[0].sum(), np.float32)
