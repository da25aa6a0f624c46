"""The colour model, by a team. The rules for a pixel or a bin are the CPU's."""

from typing import Any

import numpy as np

from tiercel.executors.compile import rule
from tiercel.executors.teamwork import accumulate, barrier, split
from tiercel.tracking.colour_model import colour_rate
from tiercel.tracking.colours import BINS, colour_bin, corner_pixel, faded, likelihood_of
from tiercel.tracking.cuda.job import Job, Part, get, put, start
from tiercel.tracking.cuda.spectra import multiply
from tiercel.tracking.steps import CELL

_ZERO, _QUARTER, _HALF, _ONE = map(np.float32, (0, 0.25, 0.5, 1))
_WHOLE = np.float32(3 << 22)  # float32 has no fractions near this


@rule
def _bin(job: Job, cell: int, corner: int) -> Any:
    row, column = split(cell, job.sizes.columns)
    y, x = corner_pixel(row, column, corner)
    at = start(job, Part.PATCHES) + y * job.sizes.columns * CELL + x
    plane = job.sizes.rows * job.sizes.columns * CELL * CELL
    return colour_bin(get(job, at), get(job, at + plane), get(job, at + 2 * plane))


@rule
def score_colours(job: Job) -> None:
    """Fill `COLOUR_SCORES` with two planes: the scores, and the distinctness."""
    histograms, likelihood = start(job, Part.HISTOGRAMS), start(job, Part.LIKELIHOOD)
    rows, columns = job.sizes.rows, job.sizes.columns
    for cell in range(job.member, rows * columns, job.team):
        mean = _ZERO
        for corner in range(4):
            at = histograms + _bin(job, cell, corner)
            mean += likelihood_of(get(job, at), get(job, at + BINS)) * _QUARTER
        put(job, likelihood + cell, mean)
        put(job, likelihood + rows * columns + cell, max(mean - _HALF, _ZERO))
    barrier()
    multiply(job, (Part.BOX_DOWN, Part.LIKELIHOOD, Part.HALFWAY), (2, rows, rows, columns))
    shape = 2 * rows, columns, columns, 1
    multiply(job, (Part.BOX_ACROSS, Part.HALFWAY, Part.COLOUR_SCORES), shape)


@rule
def _cover(job: Job, box: Part, size: int, shift: np.float32) -> tuple[int, np.float32, np.float32]:
    """Where the weights of the target's box along one axis start; the largest; their sum."""
    nearest = int(shift + _WHOLE - _WHOLE)  # as `round`, which a GPU would do in float64
    first, most, total = start(job, box) + nearest % size * size, _ZERO, _ZERO
    for index in range(size):
        most, total = max(most, get(job, first + index)), total + get(job, first + index)
    return first, most, total


@rule
def _in_grains(weight: np.float32) -> np.float32:
    """Rounded to 2 ** -23, so that sums up to 2 are exact, in whatever order the members add."""
    return weight + _ONE - _ONE


@rule
def learn_colours(job: Job, rate: np.float32) -> None:
    histograms, counts = start(job, Part.HISTOGRAMS), start(job, Part.COUNTS)
    rows, columns, shift = job.sizes.rows, job.sizes.columns, start(job, Part.SHIFT)
    for index in range(job.member, 2 * BINS, job.team):
        put(job, counts + index, _ZERO)
    barrier()
    down, down_most, down_total = _cover(job, Part.BOX_DOWN, rows, get(job, shift))
    across, across_most, across_total = _cover(job, Part.BOX_ACROSS, columns, get(job, shift + 1))
    most = down_most * across_most
    all_outside = most * np.float32(rows * columns) - down_total * across_total
    for item in range(job.member, rows * columns * 4, job.team):
        cell, corner = split(item, 4)
        row, column = split(cell, columns)
        inside = get(job, down + row) * get(job, across + column)
        at = counts + _bin(job, cell, corner)
        if inside > _ZERO:
            accumulate(job.memory, at, _in_grains(inside * _QUARTER))
        accumulate(job.memory, at + BINS, _in_grains((most - inside) / all_outside * _QUARTER))
    barrier()
    rate = colour_rate(rate)
    for index in range(job.member, 2 * BINS, job.team):
        kept = faded(get(job, histograms + index), np.float32(1) - rate)
        put(job, histograms + index, kept + rate * get(job, counts + index))
