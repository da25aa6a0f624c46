"""Read each kind of network output as candidates.

A candidate is a float32 row: left, top, right and bottom in the canvas's pixels, score, class.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tiercel.detection.network import Tensors
from tiercel.executors.compile import kernel

Floats = NDArray[np.float32]
Size = tuple[int, int]


class Head(Protocol):
    """Reads the first picture of a batch."""

    @property
    def class_count(self) -> int | None:
        """None if the outputs do not show it."""

    def candidates(self, outputs: Tensors, canvas: Size, min_score: float) -> Floats: ...


@dataclass(frozen=True)
class GridHead:
    """A box and class scores for every cell of a grid, so that neighbours repeat an object."""

    output: str
    class_count: int
    has_objectness: bool
    cells_last: bool
    strides: tuple[int, ...] = ()  # of the grid, if the boxes are still relative to their cells

    def candidates(self, outputs: Tensors, canvas: Size, min_score: float) -> Floats:
        table = np.ascontiguousarray(outputs[self.output][0], np.float32)
        rows = table.T if self.cells_last else table
        # No class can score more than this, so most rows are never read.
        ceilings = rows[:, 4].copy() if self.has_objectness else rows[:, 4:].max(axis=1)
        steps = (1, len(rows)) if self.cells_last else (rows.shape[1], 1)
        found = np.empty((len(rows), 6), np.float32)
        cells = grid_cells(canvas, self.strides)
        count = _decode_cells(
            table.reshape(-1), steps, ceilings, self.has_objectness, cells, min_score, found
        )
        return found[:count]


@dataclass(frozen=True)
class QueryHead:
    """A DETR's queries: boxes as shares of the canvas, and a value for each class."""

    boxes: str
    values: str  # if the same output as `boxes`, they follow them
    class_count: int
    activation: str  # softmax, whose last class is "no object"; sigmoid; or none

    def candidates(self, outputs: Tensors, canvas: Size, min_score: float) -> Floats:
        values = outputs[self.values][0].astype(np.float32)
        if self.activation == "softmax":
            odds = np.exp(values - values.max(axis=1, keepdims=True))
            scores = odds[:, :-1] / odds.sum(axis=1, keepdims=True)
        elif self.activation == "sigmoid":
            scores = np.exp(-np.logaddexp(0, -values))
        else:
            scores = values[:, -self.class_count :]
        passing = scores > min_score
        if self.activation != "sigmoid":  # only there may one query stand for several classes
            passing &= np.arange(self.class_count) == scores.argmax(axis=1)[:, None]
        queries, classes = np.nonzero(passing)
        corners = _corners(outputs[self.boxes][0, queries, :4], canvas)
        return _joined(corners, scores[queries, classes], classes)


@dataclass(frozen=True)
class ListHead:
    """Finished detections, as rows in the order of a candidate's."""

    output: str
    shares: bool = False  # the boxes are centres and sizes, as shares of the canvas
    class_count: None = None

    def candidates(self, outputs: Tensors, canvas: Size, min_score: float) -> Floats:
        rows = outputs[self.output][0]
        rows = rows[rows[:, 4] > min_score]
        corners = _corners(rows[:, :4], canvas) if self.shares else rows[:, :4]
        return _joined(corners, rows[:, 4], rows[:, 5])


@dataclass(frozen=True)
class BatchListHead:
    """YOLOv7's one list for a whole batch: picture, corners, class, score."""

    output: str
    class_count: None = None

    def candidates(self, outputs: Tensors, canvas: Size, min_score: float) -> Floats:
        rows = outputs[self.output]
        rows = rows[(rows[:, 0] == 0) & (rows[:, 6] > min_score)]
        return _joined(rows[:, 1:5], rows[:, 6], rows[:, 5])


@dataclass(frozen=True)
class SplitListHead:
    """RT-DETR's finished detections, in three outputs."""

    class_count: None = None
    OUTPUTS = ("boxes", "scores", "labels")

    def candidates(self, outputs: Tensors, canvas: Size, min_score: float) -> Floats:
        rows = _joined(*(outputs[name][0] for name in self.OUTPUTS))
        return np.asarray(rows[rows[:, 4] > min_score])


@functools.lru_cache(maxsize=256)
def grid_cells(canvas: Size, strides: tuple[int, ...]) -> Floats:
    """The column, row and stride of each cell, in the order of a YOLO's output."""
    cells = [
        (column, row, stride)
        for stride in strides
        for row in range(math.ceil(canvas[1] / stride))
        for column in range(math.ceil(canvas[0] / stride))
    ]
    return np.array(cells, np.float32).reshape(-1, 3)


def _corners(shares: NDArray[Any], canvas: Size) -> NDArray[Any]:
    centres, sides = shares[:, :2] * canvas, shares[:, 2:] * canvas
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _joined(*columns: NDArray[Any]) -> Floats:
    return np.ascontiguousarray(np.column_stack(columns), np.float32)


@kernel
def _decode_cells(
    table: Floats,
    steps: tuple[int, int],
    ceilings: Floats,
    has_objectness: bool,
    cells: Floats,
    min_score: float,
    found: Floats,
) -> int:
    """Give each cell its best class. `steps` lead to the next cell, and to a cell's next value."""
    next_cell, next_value = steps
    first_class = 5 if has_objectness else 4
    count = 0
    for cell in range(len(ceilings)):
        if not ceilings[cell] > min_score:
            continue
        at = cell * next_cell
        best, score = 0, np.float32(0)
        for value in range(first_class, len(table) // len(ceilings)):
            if table[at + value * next_value] > score:
                best, score = value - first_class, table[at + value * next_value]
        if has_objectness:
            score *= ceilings[cell]
        if not score > min_score:
            continue
        for axis in range(2):
            centre, side = table[at + axis * next_value], table[at + (axis + 2) * next_value]
            if len(cells):
                centre = (centre + cells[cell, axis]) * cells[cell, 2]
                side = np.exp(side) * cells[cell, 2]
            found[count, axis], found[count, axis + 2] = centre - side / 2, centre + side / 2
        found[count, 4], found[count, 5] = score, best
        count += 1
    return count
