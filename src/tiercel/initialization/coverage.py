"""Votes by area, not by count: a patterned shirt must not outvote the room behind it."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.rules import Floats

Cells = NDArray[np.intp]

MIN_COVER = 0.4  # of the first view's textured part: a moving object seldom has so much
_MIN_EXTENT = 0.45  # of that of all the features
_CELLS = 150
_CLEAR = 10  # contrast
_VOTES_IN_CELL = 2


class Coverage:
    """A grid over the first view's features, (N, 2), in which each cell has only so many votes."""

    def __init__(self, features: Floats, contrasts: NDArray[np.int32] | None = None) -> None:
        x, y = features.T
        self._origin = float(x.min()), float(y.min())
        width, height = float(np.ptp(x)) + 1, float(np.ptp(y)) + 1
        self._side = math.sqrt(width * height / _CELLS)
        self._columns = int(width / self._side) + 1
        if contrasts is not None:  # faint corners may be noise, which no later frame will show
            middle = len(contrasts) // 2
            features = features[contrasts >= min(_CLEAR, np.partition(contrasts, middle)[middle])]
        cells = self.cells(features)
        self._total, self._whole = int(_cell_votes(cells).sum()), self.extent(cells)

    def cells(self, features: Floats) -> Cells:
        column, row = (
            ((features[:, axis] - self._origin[axis]) / self._side).astype(np.intp)
            for axis in (0, 1)
        )
        return np.asarray(row * self._columns + column)

    def share(self, cells: Cells) -> float:
        """How much of the textured part of the view the features in `cells` cover."""
        return min(int(_cell_votes(cells).sum()) / self._total, 1)

    def extent(self, cells: Cells) -> float:
        """Grows with the area over which the features in `cells` lie, however thinly."""
        votes = _cell_votes(cells)
        weights = votes / max(int(votes.sum()), 1)
        places = np.array(np.divmod(np.arange(len(votes)), self._columns))
        return float(np.prod(np.abs(places - (places @ weights)[:, None]) @ weights))

    def is_scene(self, cells: Cells) -> bool:
        """Whether the features in `cells` are too widespread to be on one moving object."""
        return self.share(cells) >= MIN_COVER and self.extent(cells) >= _MIN_EXTENT * self._whole


def votes_in(cells: Cells) -> Floats:
    """What each feature counts for: 1, or less in a crowd."""
    crowds = np.maximum(np.bincount(cells), _VOTES_IN_CELL)
    return np.asarray(_VOTES_IN_CELL / crowds, np.float32).take(cells)


def _cell_votes(cells: Cells) -> Cells:
    return np.minimum(np.bincount(cells), _VOTES_IN_CELL)
