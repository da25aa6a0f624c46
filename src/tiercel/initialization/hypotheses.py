"""Models from samples of eight matches: each kind takes as many of them as it needs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel, rule
from tiercel.executors.simd import LANES
from tiercel.initialization.adjustment import UNKNOWNS, adjust
from tiercel.initialization.algebra import (
    Matrix,
    Vector,
    cross,
    dot,
    matrix_of,
    plus,
    put,
    row_times,
    times,
    unit,
)
from tiercel.initialization.rules import MODEL_SIZE, TRANSLATION, VOTE, Floats, ray
from tiercel.initialization.steps import Steps

SAMPLE_SIZE = 8
_FIVE_POINT_STEPS = 8
_NO_TOLERANCE = 1e3


class Hypotheses(NamedTuple):
    """Models that act on rays. A degenerate sample gives none."""

    rotations: Floats
    homographies: Floats
    fundamentals: Floats
    poses: Floats


class Solver:
    """Fits models to some of `count` matches. Normalize runs once, here, for all of them."""

    def __init__(self, pairs: Floats, count: int, steps: Steps) -> None:
        self._pairs = pairs
        on_planes = pairs[(0, 1, 3, 4), :count] / pairs[(2, 2, 5, 5), :count]
        self._points, means, scales = steps.normalize(np.ascontiguousarray(on_planes))
        self._first, self._second = (
            np.array([[sx, 0, -sx * x], [0, sy, -sy * y], [0, 0, 1]])
            for x, y, sx, sy in np.hstack([means.reshape(2, 2), scales.reshape(2, 2)]).tolist()
        )
        self._second_inverse = np.linalg.inv(self._second)

    def solve(self, samples: NDArray[np.int64]) -> Hypotheses:
        linear = np.empty((2, len(samples), 9))
        _solve_linear(self._points, samples, np.empty((SAMPLE_SIZE, 9)), linear)
        poses = np.empty((len(samples), MODEL_SIZE), np.float32)
        chosen = np.zeros((len(samples), VOTE + 1, LANES), np.float32)
        _start_poses(self._pairs, samples, chosen, poses)
        rotations = _finite(poses)
        usable = np.isfinite(poses[:, TRANSLATION])
        poses = poses[usable]
        adjust(poses, chosen[usable], _NO_TOLERANCE, _FIVE_POINT_STEPS)
        return Hypotheses(
            rotations,
            self._on_rays(self._second_inverse, linear[0]),
            self._on_rays(self._second.T, linear[1]),
            both_ways(poses),
        )

    def refit_homography(self, weights: Floats) -> Floats:
        """By weighted least squares over all matches; as a stack of one model."""
        moments = np.zeros((9, 9))
        _sum_homography_rows(self._points, weights, np.empty((2, 9)), moments)
        return self._on_rays(self._second_inverse, np.linalg.eigh(moments, "U")[1][:, 0])

    def _on_rays(self, left: NDArray[np.float64], matrices: NDArray[np.float64]) -> Floats:
        """Undo the normalization."""
        both = (left[:, None, :, None] * self._first.T[None, :, None, :]).reshape(9, 9)
        return _finite(as_models(matrices.reshape(-1, 9) @ both.T))


def as_models(matrices: NDArray[Any], translations: NDArray[Any] | int = 0) -> Floats:
    models = np.empty((matrices.size // 9, MODEL_SIZE), np.float32)
    models[:, :TRANSLATION], models[:, TRANSLATION:] = matrices.reshape(-1, 9), translations
    return models


def both_ways(poses: Floats) -> Floats:
    """Each pose, and then each with its translation reversed."""
    both = np.concatenate([poses, poses])
    both[len(poses) :, TRANSLATION:] *= -1
    return both


def _finite(models: Floats) -> Floats:
    return np.asarray(models[np.isfinite(models[:, :TRANSLATION].sum(axis=1))])


@rule
def _put_scaled(row: NDArray[np.float64], x: float, y: float, factors: Vector) -> None:
    """The outer product of `factors` with (x, y, 1)."""
    for part in range(3):
        factor = factors[part]
        row[3 * part], row[3 * part + 1], row[3 * part + 2] = factor * x, factor * y, factor


@rule
def _homography_rows(points: Floats, at: int, rows: NDArray[np.float64], first: int) -> None:
    x, y = points[0, at], points[1, at]
    _put_scaled(rows[first], x, y, (1.0, 0.0, -np.float64(points[2, at])))
    _put_scaled(rows[first + 1], x, y, (0.0, 1.0, -np.float64(points[3, at])))


@rule
def _null_vector(rows: NDArray[np.float64], vector: NDArray[np.float64]) -> None:
    """Of eight rows, which are spoiled. Each is cleared from the others by its largest entry."""
    pivots, free = 0, 36  # four bits for each row's column; the sum of the columns not yet taken
    for row in range(SAMPLE_SIZE):
        pivot, largest = 0, 0.0
        for column in range(9):
            if abs(rows[row, column]) > largest:
                pivot, largest = column, abs(rows[row, column])
        inverse = 1 / rows[row, pivot]
        for column in range(9):
            vector[column] = rows[row, column] * inverse
        for other in range(SAMPLE_SIZE):
            share = rows[other, pivot]
            for column in range(9):
                rows[other, column] -= share * vector[column]
            rows[other, pivot] = 0
        for column in range(9):
            rows[row, column] = vector[column]
        pivots, free = pivots | pivot << 4 * row, free - pivot
    for column in range(9):
        vector[column] = 1.0 if 0 <= free < 9 else np.nan
    if 0 <= free < 9:
        for row in range(SAMPLE_SIZE):
            vector[pivots >> 4 * row & 15] = -rows[row, free]


@rule
def _force_rank_two(entries: NDArray[np.float64]) -> None:
    """Project out the epipole, which is across the two rows that are least alike."""
    rows = matrix_of(entries)
    epipole = cross(rows[2], rows[0])
    for row in range(2):
        other = cross(rows[row], rows[row + 1])
        if dot(other, other) > dot(epipole, epipole):
            epipole = other
    for row in range(3):
        share = -dot(rows[row], epipole) / dot(epipole, epipole)
        put(entries, 3 * row, plus(rows[row], epipole, share))


@kernel
def _solve_linear(
    points: Floats,
    samples: NDArray[np.int64],
    rows: NDArray[np.float64],
    models: NDArray[np.float64],
) -> None:
    """A homography from four matches, and a fundamental matrix from eight."""
    for index in range(len(samples)):
        for kind in range(2):
            for member in range(SAMPLE_SIZE if kind else SAMPLE_SIZE // 2):
                at = samples[index, member]
                if kind:
                    second = np.float64(points[2, at]), np.float64(points[3, at]), 1.0
                    _put_scaled(rows[member], points[0, at], points[1, at], second)
                else:
                    _homography_rows(points, at, rows, 2 * member)
            _null_vector(rows, models[kind, index])
        _force_rank_two(models[1, index])


@kernel
def _sum_homography_rows(
    points: Floats, weights: Floats, rows: NDArray[np.float64], moments: NDArray[np.float64]
) -> None:
    for at in range(points.shape[1]):
        if weights[at] > 0:
            _homography_rows(points, at, rows, 0)
            for row in range(9):
                upper, lower = weights[at] * rows[0, row], weights[at] * rows[1, row]
                for column in range(9):
                    moments[row, column] += upper * rows[0, column] + lower * rows[1, column]


@rule
def _frame(pairs: Floats, view: int) -> Matrix:
    """Axes that are fixed to the first two rays."""
    one, other = ray(pairs, view, 0), ray(pairs, view, 1)
    middle, normal = unit(plus(one, other, np.float32(1))), unit(cross(one, other))
    return middle, normal, cross(middle, normal)


@kernel
def _start_poses(pairs: Floats, samples: NDArray[np.int64], chosen: Floats, poses: Floats) -> None:
    """The rotation that suits two matches, with the translation that then suits two more."""
    for index in range(len(samples)):
        five, pose = chosen[index], poses[index]
        for row in range(len(pairs)):
            for member in range(UNKNOWNS):
                five[row, member] = pairs[row, samples[index, member]]
        before, after = _frame(five, 0), _frame(five, 1)
        for row in range(3):
            put(pose, 3 * row, row_times((after[0][row], after[1][row], after[2][row]), before))
        rotation = matrix_of(pose)
        third = cross(times(rotation, ray(five, 0, 2)), ray(five, 1, 2))
        fourth = cross(times(rotation, ray(five, 0, 3)), ray(five, 1, 3))
        put(pose, TRANSLATION, unit(cross(third, fourth)))
