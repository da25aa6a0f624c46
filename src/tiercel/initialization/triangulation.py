"""The points that matched rays meet in."""

import numpy as np

from tiercel.executors.compile import kernel, rule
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
    vector_at,
)
from tiercel.initialization.rules import TRANSLATION, Floats, leverage, ray


def triangulate(pose: Floats, pairs: Floats, count: int) -> tuple[Floats, Floats]:
    """Points in the first view, for a baseline of 1, and the parallax of each in degrees.

    A point that is not before both views has no parallax.
    """
    points, tangents = np.empty((count, 3), np.float32), np.empty((2, count), np.float32)
    _triangulate(pose, pairs, points, tangents)
    return points, np.degrees(np.arctan2(*tangents))


@rule
def _meet(
    rotation: Matrix, translation: Vector, first: Vector, second: Vector
) -> tuple[Vector, np.float32, np.float32]:
    """Move both rays as little as makes them meet: the point, and the sine and cosine there."""
    turned = times(rotation, first)
    residual = dot(cross(turned, second), translation)
    shift = -residual * leverage(dot(turned, translation), dot(second, translation))
    one = plus(turned, cross(second, translation), shift)
    other = plus(second, cross(translation, turned), shift)
    normal = cross(one, other)
    square, zero = dot(normal, normal), np.float32(0)
    reach = dot(cross(other, translation), normal)
    if not (reach > 0 and dot(cross(one, translation), normal) > 0):
        return (zero, zero, zero), zero, np.float32(1)
    return row_times(scaled(one, reach / square), rotation), np.sqrt(square), dot(one, other)


@kernel
def _triangulate(pose: Floats, pairs: Floats, points: Floats, tangents: Floats) -> None:
    rotation, translation = matrix_of(pose), vector_at(pose, TRANSLATION)
    for at in range(len(points)):
        point, sine, cosine = _meet(rotation, translation, ray(pairs, 0, at), ray(pairs, 1, at))
        put(points[at], 0, point)
        tangents[0, at], tangents[1, at] = sine, cosine
