"""Three-vectors as tuples, whose parts are numbers or SIMD registers of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import rule
from tiercel.executors.lanes import Values

Vector: TypeAlias = tuple[Values, Values, Values]
Matrix: TypeAlias = tuple[Vector, Vector, Vector]  # rows


@rule
def dot(a: Vector, b: Vector) -> Values:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@rule
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@rule
def scaled(a: Vector, factor: Values) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@rule
def plus(a: Vector, b: Vector, factor: Values) -> Vector:
    """a + b * factor."""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@rule
def times(matrix: Matrix, a: Vector) -> Vector:
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a)


@rule
def row_times(a: Vector, matrix: Matrix) -> Vector:
    return plus(plus(scaled(matrix[0], a[0]), matrix[1], a[1]), matrix[2], a[2])


@rule
def unit(a: Vector) -> Vector:
    """For numbers only."""
    return scaled(a, np.float32(1) / np.sqrt(dot(a, a)))


@rule
def vector_at(array: NDArray[Any], at: int) -> Vector:
    return array[at], array[at + 1], array[at + 2]


@rule
def matrix_of(array: NDArray[Any]) -> Matrix:
    return vector_at(array, 0), vector_at(array, 3), vector_at(array, 6)


@rule
def put(array: NDArray[Any], at: int, a: Vector) -> None:
    array[at], array[at + 1], array[at + 2] = a
