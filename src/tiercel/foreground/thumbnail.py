"""A frame of any size as about a hundred patches of a few blurred grey cells each."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel, rule
from tiercel.executors.simd import LANES
from tiercel.image import Image

Floats = NDArray[np.float32]

PATCH = 5  # cells a side
WINDOW = PATCH + 2  # with the neighbours that gradients need

BLUE, RED = WINDOW * WINDOW, WINDOW * WINDOW + 1  # the last rows: a sample of the patch's colour

_CELLS = 64 * 48
_SMALLEST_CELL = 3  # pixels a side; in a smaller cell, sensor noise would pass for texture
_SPARE = 3  # cells along each axis that the windows and the blur need beyond the patches


class Thumbnailer:
    """Makes thumbnails of frames of one shape.

    A thumbnail has a row for each place in a patch's window and a column for each patch, so that
    SIMD lanes work on several patches at once. Black patches pad it to at least `LANES`.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        height, width = shape[:2]
        self.cell = max(_SMALLEST_CELL, round(math.sqrt(height * width / _CELLS)))
        self.cell_share = self.cell / width
        self._cells = np.zeros((height // self.cell, width // self.cell), np.float32)
        self._rows, self.columns = (max(side - _SPARE, 0) // PATCH for side in self._cells.shape)
        channels = math.prod(shape[2:])
        self._sums = np.zeros(self._cells.shape[1] * self.cell * channels, np.uint16)

    def __call__(self, frame: Image) -> Floats:
        lines = frame.reshape(len(frame), -1)
        lines.flags.writeable = False  # one compiled form serves both kinds of array
        thumbnail = np.zeros((RED + 1, max(self._rows * self.columns, LANES)), np.float32)
        if self._rows and self.columns:
            _shrink(lines, self.cell, self._sums, self._cells, self._rows, self.columns, thumbnail)
        return thumbnail


@kernel
def _shrink(
    lines: Image,
    cell: int,
    sums: NDArray[np.uint16],
    cells: Floats,
    rows: int,
    columns: int,
    thumbnail: Floats,
) -> None:
    _average_cells(lines, cell, sums, cells)
    _blur(cells)
    height, width = cells.shape
    top, left = (height - _SPARE) % PATCH // 2, (width - _SPARE) % PATCH // 2
    for y in range(WINDOW):
        for x in range(WINDOW):
            for row in range(rows):
                source = cells[top + row * PATCH + y][left + x :]
                target = thumbnail[y * WINDOW + x][row * columns :]
                for column in range(columns):
                    target[column] = source[np.uint64(column * PATCH)]
    channels = len(sums) // (width * cell)
    for row in range(rows):  # one line through each patch is enough for its colour
        line = lines[(top + row * PATCH + WINDOW // 2) * cell]
        for column in range(columns):
            pixels, blue, red = line[(left + column * PATCH + 1) * cell * channels :], 0, 0
            for at in range(0, PATCH * cell * channels, channels):
                blue, red = blue + pixels[at], red + pixels[at + channels - 1]
            thumbnail[BLUE, row * columns + column] = blue / (PATCH * cell)
            thumbnail[RED, row * columns + column] = red / (PATCH * cell)


@rule
def _average_cells(lines: Image, cell: int, sums: NDArray[np.uint16], cells: Floats) -> None:
    cell_bytes = len(sums) // cells.shape[1]
    scale = np.float32(1 / (cell * cell_bytes))
    for y in range(len(cells)):
        for x in range(len(sums)):
            sums[x] = 0
        for index in range(y * cell, (y + 1) * cell):
            line = lines[index]
            for x in range(len(sums)):
                sums[x] += line[x]
        for x in range(cells.shape[1]):
            part, total = sums[x * cell_bytes :], np.uint32(0)
            for at in range(cell_bytes):
                total = np.uint32(total + part[at])
            cells[y, x] = total * scale


@rule
def _blur(cells: Floats) -> None:
    """Without it, fine texture would look different after the slightest shift."""
    for y in range(len(cells) - 1):
        row, below = cells[y], cells[y + 1]
        for x in range(len(row) - 1):
            row[x] = (row[x] + row[x + 1] + below[x] + below[x + 1]) * np.float32(0.25)
