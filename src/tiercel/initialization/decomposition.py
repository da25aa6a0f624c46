"""The poses that a homography or a fundamental matrix between rays stands for."""

import math

import numpy as np

from tiercel.initialization.algebra import cross
from tiercel.initialization.hypotheses import as_models, both_ways
from tiercel.initialization.rules import MODEL_SIZE, TRANSLATION, Floats

_QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def poses_of_fundamental(model: Floats) -> Floats:
    """The four of the nearest essential matrix."""
    left, _, right = np.linalg.svd(model[:TRANSLATION].reshape(3, 3).astype(np.float64))
    rotations = left @ np.array([_QUARTER_TURN, _QUARTER_TURN.T]) @ right
    return both_ways(as_models(rotations * np.linalg.det(rotations[0]), left[:, 2]))


def poses_of_homography(model: Floats) -> Floats:
    """The four that keep both views on one side of the plane; none for a pure rotation.

    H = R + t n' keeps the length of every vector in the plane. Its middle singular vector is one
    such, and the other two can be mixed in just two ways to give another.
    """
    matrix = model[:TRANSLATION].reshape(3, 3).astype(np.float64)
    _, (large, middle, small), axes = np.linalg.svd(matrix)
    if not large - small > 1e-6 * middle > 0:
        return np.empty((0, MODEL_SIZE), np.float32)
    matrix /= math.copysign(middle, np.linalg.det(matrix))
    shares = np.sqrt([middle**2 - small**2, large**2 - middle**2]) / math.sqrt(large**2 - small**2)
    rotations, translations = [], []
    for sign in (1, -1):
        kept = np.array([axes[1], shares[0] * axes[0] + sign * shares[1] * axes[2]])
        before, after = (
            np.array([*two, cross(*two)]) for two in (kept.tolist(), (kept @ matrix.T).tolist())
        )
        rotations.append(after.T @ before)
        translation = (matrix - rotations[-1]) @ before[2]
        translations.append(translation / np.linalg.norm(translation))
    return both_ways(as_models(np.array(rotations), np.array(translations)))
