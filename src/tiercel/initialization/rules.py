"""What is computed for each match, as plain functions of one match or a SIMD register of them.

`pairs` has a column for each match: the unit ray in the first view, that in the second, and its
vote (0 in a column that only pads). A model is 12 numbers: a matrix by rows, then a pose's unit
translation. Errors are squared angles, summed over both views, so they serve every lens.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import rule
from tiercel.executors.lanes import Offset, Values, load, where
from tiercel.initialization.algebra import Matrix, Vector, cross, dot, plus, row_times, times
from tiercel.initialization.vectors import count_ones

Floats: TypeAlias = NDArray[np.float32]

HOMOGRAPHY, FUNDAMENTAL, POSE = range(3)  # kinds of model; a rotation alone is a homography
MODEL_SIZE, TRANSLATION = 12, 9
VOTE = 6  # the last row of `pairs`

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_TINY = np.float32(1e-20)
_OVER_TWO = np.float32(2.00001)  # keeps a ray through the epipole from dividing by zero


@rule
def hamming(descriptor: tuple[Any, ...], others: NDArray[np.uint64], at: Any) -> int:
    return (
        count_ones(descriptor[0] ^ others[0, at])
        + count_ones(descriptor[1] ^ others[1, at])
        + count_ones(descriptor[2] ^ others[2, at])
        + count_ones(descriptor[3] ^ others[3, at])
    )


@rule
def ray(pairs: Floats, view: int, at: Offset) -> Vector:
    row = 3 * view
    return load(pairs[row], at), load(pairs[row + 1], at), load(pairs[row + 2], at)


@rule
def transfer_error(homography: Matrix, first: Vector, second: Vector) -> Values:
    moved = times(homography, first)
    gap = cross(moved, second)
    return (dot(gap, gap) + _TINY) * _HALF / (dot(moved, moved) + _TINY)


@rule
def epipolar_error(fundamental: Matrix, first: Vector, second: Vector) -> Values:
    """Sampson's."""
    line, back = times(fundamental, first), row_times(second, fundamental)
    residual = dot(line, second)
    return (residual * residual + _TINY) / (dot(line, line) + dot(back, back) + _TINY)


@rule
def leverage(along_first: Values, along_second: Values) -> Values:
    """From the rays' cosines with the baseline, what turns a squared residual into an error."""
    return _ONE / (_OVER_TWO - along_first * along_first - along_second * along_second)


@rule
def pose_error(translation: Vector, turned: Vector, second: Vector) -> Values:
    """The error of the best point before both views. If the rays part, that is at infinity."""
    residual, cosine = dot(cross(turned, second), translation), dot(turned, second)
    along_first, along_second = dot(turned, translation), dot(second, translation)
    meet = (along_second > cosine * along_first) & (along_second * cosine > along_first)
    meeting = residual * residual * leverage(along_first, along_second)
    gap = plus(second, turned, -_ONE)
    return where(meet, meeting, dot(gap, gap) * _HALF)


@rule
def closeness(error: Values, sharpness: np.float32) -> Values:
    """1 with no error, and 0 from the tolerance on; `sharpness` is its inverse square."""
    left = _ONE - error * sharpness
    return where(left > _ZERO, left, _ZERO)


@rule
def support(
    kind: int, matrix: Matrix, translation: Vector, pairs: Floats, at: Offset, sharpness: np.float32
) -> Values:
    """How well a match fits a model: 1 less Tukey's loss."""
    first, second = ray(pairs, 0, at), ray(pairs, 1, at)
    if kind == HOMOGRAPHY:
        error = transfer_error(matrix, first, second)
    elif kind == FUNDAMENTAL:
        error = epipolar_error(matrix, first, second)
    else:
        error = pose_error(translation, times(matrix, first), second)
    near = closeness(error, sharpness)
    return near * near * near
