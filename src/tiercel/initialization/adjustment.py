"""Two-view bundle adjustment, with the points eliminated.

Each point's best place is known in closed form for any pose, and Sampson's error is its
reprojection error to first order. Gauss-Newton steps therefore need only the pose's five
unknowns: a small turn of the first view's rays, and two for the direction of the translation.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Values, filled, load, store
from tiercel.executors.simd import LANES, lane_sum, span
from tiercel.initialization.algebra import (
    Matrix,
    Vector,
    cross,
    dot,
    matrix_of,
    plus,
    put,
    row_times,
    scaled,
    times,
    unit,
    vector_at,
)
from tiercel.initialization.rules import (
    TRANSLATION,
    VOTE,
    Floats,
    closeness,
    leverage,
    pose_error,
    ray,
)

UNKNOWNS = 5
_TERMS = UNKNOWNS + 1  # the slopes, and the residual
_DAMPING = 1e-7  # of the diagonal's sum: a camera that only turns leaves the direction free
_SETTLED = 2e-4  # radians
_LONGEST_STEP = 0.5


def adjust(poses: Floats, pairs: Floats, tolerance: float, steps: int) -> NDArray[np.float64]:
    """Improve `poses` in place, under Tukey's loss; return the last normal equations of each.

    `pairs` serves all the poses, or is a stack with a layer for each. The equations are 5x5,
    with the gradient as a sixth column.
    """
    equations = np.zeros((len(poses), _TERMS, _TERMS))
    room = np.empty((_TERMS, _TERMS * LANES), np.float32), np.empty((UNKNOWNS, _TERMS))
    layers = pairs.reshape(-1, *pairs.shape[-2:])
    _adjust(poses, layers, np.float32(tolerance**-2), steps, equations, *room)
    return equations


@rule
def _linearized(axes: Matrix, turned: Vector, second: Vector) -> tuple[tuple[Values, ...], Values]:
    """One match's slopes and residual, and the factor of their products.

    `axes` are two directions across the translation, and the translation.
    """
    translation = axes[2]
    normal = cross(turned, second)
    residual = dot(normal, translation)
    along_first, along_second = dot(turned, translation), dot(second, translation)
    factor = leverage(along_first, along_second)
    # The factor varies too; leaving that out would draw the epipole into the image.
    pull_first, pull_second = residual * factor * along_first, residual * factor * along_second
    by_turn = plus(
        cross(turned, cross(second, translation)), cross(turned, translation), pull_first
    )
    by_shift = plus(plus(normal, turned, pull_first), second, pull_second)
    return (*by_turn, dot(by_shift, axes[0]), dot(by_shift, axes[1]), residual), factor


@rule
def _accumulate(
    rotation: Matrix, axes: Matrix, pairs: Floats, sharpness: np.float32, sums: Floats
) -> None:
    zero = filled(load(pairs[0], span(0)), 0)
    for row in range(_TERMS):
        for column in range(_TERMS):
            store(sums[row], span(column * LANES), zero)
    for start in range(0, pairs.shape[1], LANES):
        at = span(start)
        turned, second = times(rotation, ray(pairs, 0, at)), ray(pairs, 1, at)
        terms, factor = _linearized(axes, turned, second)
        near = closeness(pose_error(axes[2], turned, second), sharpness)
        weight = near * near * factor * load(pairs[VOTE], at)
        for row in range(UNKNOWNS):
            weighted = terms[row] * weight
            for column in range(_TERMS):
                if column >= row:
                    place = span(column * LANES)
                    store(sums[row], place, load(sums[row], place) + weighted * terms[column])


@rule
def _solve(system: NDArray[np.float64]) -> None:
    """Gauss-Jordan elimination, which a positive definite matrix lets do without pivots."""
    for pivot in range(UNKNOWNS):
        inverse = 1 / system[pivot, pivot]
        for column in range(_TERMS):
            system[pivot, column] *= inverse
        for row in range(UNKNOWNS):
            if row != pivot:
                share = system[row, pivot]
                for column in range(_TERMS):
                    system[row, column] -= share * system[pivot, column]


@rule
def _turn(pose: Floats, half: Vector) -> None:
    """Turn by about twice `half`. Cayley's form is an exact rotation without a sine."""
    factor = np.float32(2) / (np.float32(1) + dot(half, half))
    rotation, zero, one = matrix_of(pose), np.float32(0), np.float32(1)
    for row in range(3):
        axis = (one if row == 0 else zero, one if row == 1 else zero, one if row == 2 else zero)
        swing = cross(axis, half)
        mix = plus(plus(axis, swing, factor), cross(swing, half), factor)
        put(pose, 3 * row, row_times(mix, rotation))


@kernel
def _adjust(
    poses: Floats,
    layers: Floats,
    sharpness: np.float32,
    steps: int,
    equations: NDArray[np.float64],
    sums: Floats,
    system: NDArray[np.float64],
) -> None:
    for index in range(len(poses)):
        pose, pairs, normal = poses[index], layers[index % len(layers)], equations[index]
        for _ in range(steps):
            x, y, z = translation = vector_at(pose, TRANSLATION)
            zero = np.float32(0)
            across = unit((-y, x, zero) if abs(x) > abs(z) else (zero, -z, y))
            axes = across, cross(translation, across), translation
            _accumulate(matrix_of(pose), axes, pairs, sharpness, sums)
            trace = 1e-9
            for row in range(UNKNOWNS):
                for column in range(row, _TERMS):
                    total = lane_sum(load(sums[row], span(column * LANES)))
                    normal[row, column] = normal[column, row] = total
                trace += normal[row, row]
            for row in range(UNKNOWNS):
                for column in range(_TERMS):
                    system[row, column] = normal[row, column]
                system[row, row] += _DAMPING * trace
            _solve(system)
            step, square = system[:, UNKNOWNS], 0.0
            for row in range(UNKNOWNS):
                square += step[row] * step[row]
            length = math.sqrt(square)
            if not length < math.inf:
                break
            share = np.float32(-min(1.0, _LONGEST_STEP / length))
            turn = np.float32(step[0]), np.float32(step[1]), np.float32(step[2])
            _turn(pose, scaled(turn, share * np.float32(0.5)))
            moved = plus(translation, axes[0], np.float32(step[3]) * share)
            put(pose, TRANSLATION, unit(plus(moved, axes[1], np.float32(step[4]) * share)))
            if length < _SETTLED:
                break
