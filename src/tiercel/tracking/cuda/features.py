"""From the frame to FHOG features, by a team. The rules for a pixel or a value are the CPU's."""

import math
from typing import Any

import numpy as np

from tiercel.executors.compile import rule
from tiercel.executors.teamwork import barrier, cos_sin, read, split
from tiercel.tracking import fhog
from tiercel.tracking.crop import bilinear, frame_point, stride_for
from tiercel.tracking.cuda.job import Job, Part, get, put, start
from tiercel.tracking.fhog import DIRECTIONS, ORIENTATIONS, TEXTURE
from tiercel.tracking.steps import CELL, CHANNELS

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_TURNS = np.float32(1 / math.tau)  # in a radian


@rule
def describe(job: Job, frame: Any, shape: tuple[int, int, int], pose: Any) -> None:
    """Fill `PATCHES` and `FEATURES`. `frame` is packed; `shape` is its rows, columns, channels."""
    _crop(job, frame, shape, pose)
    barrier()
    _gradients(job)
    barrier()
    _votes(job)
    barrier()
    _norms(job)
    barrier()
    _normalise(job)
    _texture(job)
    _brightness(job)
    barrier()


@rule
def _crop(job: Job, frame: Any, shape: tuple[int, int, int], pose: Any) -> None:
    patches, warps = start(job, Part.PATCHES), start(job, Part.WARPS)
    rows, columns = job.sizes.rows * CELL, job.sizes.columns * CELL
    per_row, per_column = _ONE / np.float32(rows), _ONE / np.float32(columns)
    stride = stride_for(min(pose[2] / np.float32(columns), pose[3] / np.float32(rows)))
    height, width = split(shape[0] - 1, stride)[0] + 1, split(shape[1] - 1, stride)[0] + 1
    row_step, column_step = shape[1] * shape[2] * stride, shape[2] * stride
    right, below = column_step * (width > 1), row_step * (height > 1)
    shrink = _ONE / np.float32(stride)
    middle = (pose[0] - _HALF) * shrink, (pose[1] - _HALF) * shrink
    plane = job.sizes.patches * rows * columns
    for pixel in range(job.member, plane, job.team):
        line, column = split(pixel, columns)
        patch, row = split(line, rows)
        warp = warps + 3 * patch
        u = ((np.float32(column) + _HALF) * per_column - _HALF) * (pose[2] * get(job, warp))
        v = ((np.float32(row) + _HALF) * per_row - _HALF) * (pose[3] * get(job, warp + 1))
        turn = cos_sin((pose[4] + get(job, warp + 2)) * _TURNS)
        left, top, across, down = frame_point(u * shrink, v * shrink, turn, middle, width, height)
        for channel in range(3):
            at = int(top) * row_step + int(left) * column_step + min(channel, shape[2] - 1)
            corners = (
                np.float32(read(frame, at)),
                np.float32(read(frame, at + right)),
                np.float32(read(frame, at + below)),
                np.float32(read(frame, at + below + right)),
            )
            level = np.int32(bilinear(corners, across, down))
            put(job, patches + channel * plane + pixel, np.float32(level))


@rule
def _gradients(job: Job) -> None:
    patches, directions = start(job, Part.PATCHES), start(job, Part.DIRECTIONS)
    magnitudes, headings = start(job, Part.MAGNITUDES), start(job, Part.HEADINGS)
    width = job.sizes.columns * CELL
    plane = job.sizes.patches * job.sizes.rows * CELL * width
    for pixel in range(width + job.member, plane - width, job.team):
        magnitude, heading = fhog.gradient(job.memory, patches + pixel, width, plane)
        put(job, magnitudes + pixel, magnitude)
        put(job, headings + pixel, get(job, directions + int(heading)))


@rule
def _reach(cell: int, cells: int) -> tuple[int, int]:
    """The pixels that lie between a cell's centre and those of its neighbours."""
    centre = cell * CELL + CELL // 2
    return centre - CELL * (cell > 0), centre + CELL * (cell < cells - 1)


@rule
def _nearness(pixel: int, cell: int) -> np.float32:
    return _ONE - abs(np.float32(pixel - cell * CELL - CELL // 2) + _HALF) * np.float32(1 / CELL)


@rule
def _votes(job: Job) -> None:
    """Each cell gathers its own, so that no two members add to one sum."""
    magnitudes, headings = start(job, Part.MAGNITUDES), start(job, Part.HEADINGS)
    votes, rows, columns = start(job, Part.VOTES), job.sizes.rows, job.sizes.columns
    for item in range(job.member, job.sizes.patches * rows * columns * ORIENTATIONS, job.team):
        cell, orientation = split(item, ORIENTATIONS)
        line, column = split(cell, columns)
        patch, row = split(line, rows)
        (top, bottom), (left, right) = _reach(row, rows), _reach(column, columns)
        direction, forward, backward = np.float32(orientation), _ZERO, _ZERO
        for y in range(top, bottom):
            first, down = (patch * rows * CELL + y) * columns * CELL, _nearness(y, row)
            for x in range(left, right):
                weight = get(job, magnitudes + first + x) * down * _nearness(x, column)
                shares = fhog.direction_shares(get(job, headings + first + x) - direction)
                forward += weight * shares[0]
                backward += weight * shares[1]
        at = votes + cell * TEXTURE + orientation
        put(job, at, forward)
        put(job, at + ORIENTATIONS, backward)
        put(job, at + DIRECTIONS, forward + backward)


@rule
def _norms(job: Job) -> None:
    votes, norms = start(job, Part.VOTES), start(job, Part.NORMS)
    rows, columns = job.sizes.rows, job.sizes.columns
    for corner in range(job.member, job.sizes.patches * (rows + 1) * (columns + 1), job.team):
        line, right = split(corner, columns + 1)
        patch, lower = split(line, rows + 1)
        energy = np.float32(fhog.NOISE_ENERGY)
        for row in range(max(lower - 1, 0), min(lower + 1, rows)):
            for column in range(max(right - 1, 0), min(right + 1, columns)):
                at = votes + ((patch * rows + row) * columns + column) * TEXTURE
                for channel in range(DIRECTIONS, TEXTURE):
                    vote = get(job, at + channel)
                    energy += vote * vote
        put(job, norms + corner, _ONE / np.float32(math.sqrt(energy)))


@rule
def _round_cell(job: Job, cell: int) -> tuple[int, np.float32]:
    """The index of the cell's top left corner, and its taper."""
    line, column = split(cell, job.sizes.columns)
    patch, row = split(line, job.sizes.rows)
    taper = get(job, start(job, Part.TAPER) + row * job.sizes.columns + column)
    return (line + patch) * (job.sizes.columns + 1) + column, taper


@rule
def _norm(job: Job, first: int, corner: int) -> np.float32:
    at = first + corner // 2 * (job.sizes.columns + 1) + corner % 2
    return get(job, start(job, Part.NORMS) + at)


@rule
def _cells(job: Job) -> int:
    return job.sizes.patches * job.sizes.rows * job.sizes.columns


@rule
def _normalise(job: Job) -> None:
    votes, features = start(job, Part.VOTES), start(job, Part.FEATURES)
    for item in range(job.member, _cells(job) * TEXTURE, job.team):
        cell, channel = split(item, TEXTURE)
        (first, taper), vote, total = _round_cell(job, cell), get(job, votes + item), _ZERO
        for corner in range(4):
            total += fhog.clipped(vote * _norm(job, first, corner))
        put(job, features + cell * CHANNELS + channel, total * _HALF * taper)


@rule
def _texture(job: Job) -> None:
    votes, features = start(job, Part.VOTES), start(job, Part.FEATURES)
    for item in range(job.member, _cells(job) * 4, job.team):
        cell, corner = split(item, 4)
        first, taper = _round_cell(job, cell)
        norm, total = _norm(job, first, corner), _ZERO
        for direction in range(DIRECTIONS):
            total += fhog.clipped(get(job, votes + cell * TEXTURE + direction) * norm)
        put(job, features + cell * CHANNELS + TEXTURE + corner, total * fhog.TEXTURE_WEIGHT * taper)


@rule
def _brightness(job: Job) -> None:
    patches, features = start(job, Part.PATCHES), start(job, Part.FEATURES)
    width, weight = job.sizes.columns * CELL, get(job, start(job, Part.BRIGHTNESS))
    for cell in range(job.member, _cells(job), job.team):
        (line, column), total = split(cell, job.sizes.columns), _ZERO
        for channel in range(3):
            at = patches + (channel * _cells(job) * CELL + line * width + column) * CELL
            for step in range(CELL):
                total += get(job, at + step * (width + 1))
        level = fhog.brightness_of(total) * weight * _round_cell(job, cell)[1]
        put(job, features + cell * CHANNELS + CHANNELS - 1, level)
