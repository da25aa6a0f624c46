"""FAST corners, spread over the image."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel
from tiercel.image import Image
from tiercel.initialization.vectors import RUN, count_ones, peak_bits, score_corners

BORDER = 16  # no corner is nearer to an edge, so that its patch lies inside the image
_MEAN_IN_CELL, _MOST_IN_CELL = 4, 12
_PLACE_BITS = 32  # a corner is one number: its score, above its index in the flat image


class CornerFinder:
    """Finds up to `count` corners in images of one size."""

    def __init__(self, width: int, height: int, count: int, threshold: int) -> None:
        self._width, self._count, self._floor = width, count, threshold - 1
        self._scores = np.zeros(width * height, np.uint8)
        side = max(8, round(math.sqrt(width * height * _MEAN_IN_CELL / count)))
        columns, rows = np.arange(width) // side, np.arange(height) // side
        self._cell_of_column, self._cell_of_row = columns, rows * (columns[-1] + 1)
        self._cells = np.zeros(((rows[-1] + 1) * (columns[-1] + 1), _MOST_IN_CELL), np.int64)

    def find(self, image: Image) -> NDArray[np.int32]:
        """(3, N): x, y and score, in order of x."""
        self._cells.fill(0)
        if min(image.shape) > 2 * BORDER:
            grid = self._cell_of_column, self._cell_of_row
            _collect(image.reshape(-1), self._floor, *grid, self._scores, self._cells)
        # A corner counts for less with each stronger one in its cell.
        worth = ((self._cells >> _PLACE_BITS) / np.arange(1, _MOST_IN_CELL + 1)).ravel()
        chosen = np.flatnonzero(self._cells)
        if len(chosen) > self._count:
            least = np.partition(worth, -self._count - 1)[-self._count - 1]
            chosen = np.flatnonzero(worth > least)
            ties = np.flatnonzero(worth == least)[: self._count - len(chosen)]
            chosen = np.concatenate([chosen, ties])
        corners = self._cells.ravel()[chosen]
        y, x = np.divmod(corners.astype(np.int32), self._width)
        order = np.argsort(x.astype(np.int16), kind="stable")
        return np.array([x, y, corners >> _PLACE_BITS], np.int32).take(order, axis=1)


@kernel
def _collect(
    image: Image,
    floor: int,
    cell_of_column: NDArray[np.int64],
    cell_of_row: NDArray[np.int64],
    scores: Image,
    cells: NDArray[np.int64],
) -> None:
    """Keep each cell's strongest corners, in order. Runs may pass the end of a row."""
    width, height = len(cell_of_column), len(cell_of_row)
    for at in range(BORDER // 2 * width, (height - BORDER // 2) * width, RUN):
        score_corners(image, at, width, scores)
    for y in range(BORDER, height - BORDER):
        for left in range(BORDER, width - BORDER, RUN):
            bits = peak_bits(scores, y * width + left, width, floor)
            while bits:
                x = left + count_ones(~bits & (bits - 1))
                bits &= bits - 1
                if x >= width - BORDER:
                    break
                corner = np.int64(scores[y * width + x]) << _PLACE_BITS | (y * width + x)
                cell = cell_of_row[y] + cell_of_column[x]
                for rank in range(_MOST_IN_CELL):  # an insertion with no branch to mispredict
                    held = cells[cell, rank]
                    cells[cell, rank], corner = max(held, corner), min(held, corner)
