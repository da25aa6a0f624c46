"""All that a team can be asked to do to a filter, and the one kernel that does it."""

import math
from typing import Any

import numba
import numpy as np
from numba import cuda

from tiercel.executors.compile import rule
from tiercel.executors.cuda_kernel import cuda_kernel
from tiercel.executors.teamwork import barrier
from tiercel.tracking.cuda.colours import learn_colours, score_colours
from tiercel.tracking.cuda.features import describe
from tiercel.tracking.cuda.job import (
    AMOUNT,
    PAGE,
    POSE,
    RESULTS,
    Job,
    Part,
    Task,
    get,
    open_job,
    put,
    start,
)
from tiercel.tracking.cuda.spectra import blend, correlate, forward, inverse, multiply, real_at
from tiercel.tracking.grid import peak_offset, signed
from tiercel.tracking.position_filter import gaussian, ridge_weights, unchanged
from tiercel.tracking.shape_filter import whitened

TEAM = 512  # threads, which fit any multiprocessor's 65536 registers at 128 each

_ZERO, _WORST = np.float32(0), np.float32(-math.inf)


@cuda_kernel(
    (numba.uint8[::1], *[numba.int64] * 4, numba.float32[:, ::1], numba.float32[::1]),
    max_registers=128,
)
def run_jobs(
    frame: Any, height: int, width: int, channels: int, first: int, jobs: Any, memory: Any
) -> None:
    """A block for each job from `first` on. No two may write to the same part of a filter."""
    member, team = np.int64(cuda.threadIdx.x), np.int64(cuda.blockDim.x)
    run_job(frame, (height, width, channels), jobs[first + cuda.blockIdx.x], memory, member, team)


@rule
def run_job(
    frame: Any, shape: tuple[int, int, int], order: Any, memory: Any, member: Any, team: Any
) -> None:
    """`order` is a `JOB`. Every branch is the whole team's, so all members reach each barrier."""
    task, amount = int(order[0]), order[AMOUNT]
    job = open_job(memory, member, team, int(order[1]) * PAGE, int(order[2]) * PAGE)
    if task <= Task.MEASURE.value:
        pose = order[POSE], order[POSE + 1], order[POSE + 2], order[POSE + 3], order[POSE + 4]
        describe(job, frame, shape, pose)
        correlate(job)
    if task == Task.CENTRE.value and member == 0:
        _keep_shift(job, _ZERO, _ZERO)
    if task == Task.LOCATE.value or task == Task.LEARN_POSITION.value:
        _kernel(job, task == Task.LOCATE.value)
    if task == Task.LOCATE.value:
        _locate(job, amount, order)
    if task == Task.MEASURE.value:
        _measure(job, order)
    if task == Task.LEARN_POSITION.value:
        _learn_weights(job, amount)
    if task == Task.LEARN_SHAPE.value:
        _learn_power(job, amount)
    if task == Task.LEARN_POSITION.value or task == Task.LEARN_SHAPE.value:
        blend(job, amount)
    if (task == Task.LEARN_POSITION.value or task == Task.LEARN_COLOURS.value) and _coloured(job):
        learn_colours(job, amount)


@rule
def _coloured(job: Job) -> Any:
    return get(job, start(job, Part.COLOUR_WEIGHT)) > _ZERO


@rule
def _keep_shift(job: Job, down: np.float32, across: np.float32) -> None:
    put(job, start(job, Part.SHIFT), down)
    put(job, start(job, Part.SHIFT) + 1, across)


@rule
def _kernel(job: Job, with_template: bool) -> None:
    """Into `SPECTRUM`: the Gaussian kernel between the sample and the template, or itself."""
    inverse(job, Part.CROSS if with_template else Part.POWER)
    own, plane, energies = start(job, Part.ENERGY), start(job, Part.PLANE), _ZERO
    other = start(job, Part.TEMPLATE_ENERGY) if with_template else own
    for band in range(job.sizes.bands):
        energies += get(job, own + band) + get(job, other + band)
    scale = get(job, start(job, Part.KERNEL_SCALE))
    for at in range(plane + job.member, plane + job.sizes.rows * job.sizes.columns, job.team):
        put(job, at, gaussian(get(job, at), energies, scale))
    barrier()
    forward(job, Part.PLANE, Part.SPECTRUM, 1)


@rule
def _product(job: Job, first: Part, second: Part, at: int) -> tuple[np.float32, np.float32]:
    left, right, half = start(job, first) + at, start(job, second) + at, job.sizes.half
    a, b, c, d = get(job, left), get(job, left + half), get(job, right), get(job, right + half)
    return a * c - b * d, a * d + b * c


@rule
def _score(job: Job, cell: int, colour_weight: np.float32) -> np.float32:
    response = get(job, start(job, Part.PLANE) + cell)
    if colour_weight > _ZERO:
        return response + colour_weight * get(job, start(job, Part.COLOUR_SCORES) + cell)
    return response


@rule
def _first_best(job: Job, first: int, count: int) -> int:
    best = 0
    for index in range(1, count):
        if get(job, first + index) > get(job, first + best):
            best = index
    return best


@rule
def _locate(job: Job, within: np.float32, order: Any) -> None:
    rows, columns, spectrum = job.sizes.rows, job.sizes.columns, start(job, Part.SPECTRUM)
    for frequency in range(job.member, rows * job.sizes.half, job.team):
        at = real_at(job, frequency)
        real, imaginary = _product(job, Part.WEIGHTS, Part.SPECTRUM, at)
        put(job, spectrum + at, real)
        put(job, spectrum + at + job.sizes.half, imaginary)
    barrier()
    inverse(job, Part.SPECTRUM)
    weight = get(job, start(job, Part.COLOUR_WEIGHT))
    if weight > _ZERO:
        score_colours(job)
    merits, best = start(job, Part.HALFWAY), start(job, Part.BEST)
    for cell in range(job.member, rows * columns, job.team):
        near = get(job, start(job, Part.DISTANCES) + cell) <= within * within
        merit = _score(job, cell, weight) * get(job, start(job, Part.PRIOR) + cell)
        put(job, merits + cell, merit if near else _WORST)
    barrier()
    for row in range(job.member, rows, job.team):
        first = merits + row * columns
        put(job, best + row, get(job, first + _first_best(job, first, columns)))
    barrier()
    if job.member == 0:
        row = _first_best(job, best, rows)
        _report_peak(job, row, _first_best(job, merits + row * columns, columns), weight, order)


@rule
def _report_peak(job: Job, row: int, column: int, colour_weight: np.float32, order: Any) -> None:
    rows, columns = job.sizes.rows, job.sizes.columns
    cell = row * columns + column
    response = _score(job, cell, _ZERO)
    weight = _ZERO if unchanged(response) else colour_weight
    peak = _score(job, cell, weight)
    above = _score(job, (row - 1) % rows * columns + column, weight)
    below = _score(job, (row + 1) % rows * columns + column, weight)
    left = _score(job, row * columns + (column - 1) % columns, weight)
    right = _score(job, row * columns + (column + 1) % columns, weight)
    down = np.float32(signed(row, rows)) + peak_offset(above, peak, below)
    across = np.float32(signed(column, columns)) + peak_offset(left, peak, right)
    _keep_shift(job, down, across)
    order[RESULTS], order[RESULTS + 1], order[RESULTS + 2] = down, across, response
    distinctness = start(job, Part.COLOUR_SCORES) + rows * columns + cell
    order[RESULTS + 3] = get(job, distinctness) if colour_weight > _ZERO else _ZERO


@rule
def _measure(job: Job, order: Any) -> None:
    count, spectrum = job.sizes.patches, start(job, Part.SPECTRUM)
    for band in range(job.member, job.sizes.bands, job.team):
        real, imaginary = _product(job, Part.LABEL, Part.CROSS, 2 * band)
        power = get(job, start(job, Part.LEARNED_POWER) + band)
        put(job, spectrum + 2 * band, whitened(real, power))
        put(job, spectrum + 2 * band + 1, whitened(imaginary, power))
    barrier()
    multiply(job, (Part.BACK, Part.SPECTRUM, Part.PLANE), (1, count, 2 * job.sizes.bands, 1))
    if job.member == 0:
        plane = start(job, Part.PLANE)
        best = _first_best(job, plane, count)
        before, after = get(job, plane + (best - 1) % count), get(job, plane + (best + 1) % count)
        response = get(job, plane + best)
        shift = np.float32(signed(best, count)) + peak_offset(before, response, after)
        _keep_shift(job, shift, _ZERO)
        order[RESULTS], order[RESULTS + 1] = shift, response


@rule
def _approach(job: Job, at: int, value: np.float32, rate: np.float32) -> None:
    put(job, at, get(job, at) + rate * (value - get(job, at)))


@rule
def _learn_weights(job: Job, rate: np.float32) -> None:
    label, weights, half = start(job, Part.LABEL), start(job, Part.WEIGHTS), job.sizes.half
    for frequency in range(job.member, job.sizes.bands * half, job.team):
        real = real_at(job, frequency)
        kernel = get(job, start(job, Part.SPECTRUM) + real)
        for at in range(real, real + 2 * half, half):
            _approach(job, weights + at, ridge_weights(get(job, label + at), kernel), rate)


@rule
def _learn_power(job: Job, rate: np.float32) -> None:
    for band in range(job.member, job.sizes.bands, job.team):
        power = get(job, start(job, Part.POWER) + 2 * band)
        _approach(job, start(job, Part.LEARNED_POWER) + band, power, rate)
