"""How far apart two poses are."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel
from tiercel.initialization.rules import MODEL_SIZE, TRANSLATION, Floats

DIRECTION_PER_ROTATION = 5  # an error in rotation is as bad as this many times it in direction


@kernel
def separation(one: Floats, other: Floats) -> float:
    """About the angle between their directions, or its equal in rotation if that is more."""
    turned = shifted = 0.0
    for at in range(TRANSLATION):
        turned += (one[at] - other[at]) * (one[at] - other[at])
    for at in range(TRANSLATION, MODEL_SIZE):
        shifted += (one[at] - other[at]) * (one[at] - other[at])
    return math.sqrt(max(turned * (DIRECTION_PER_ROTATION**2 / 2), shifted))


def distinct(poses: Floats, apart: float, most: int) -> Floats:
    """The first poses that are each `apart` from all those kept before."""
    kept = np.empty(most, np.int64)
    return poses.take(kept[: _distinct(poses, apart, kept)], axis=0)


@kernel
def _distinct(poses: Floats, apart: float, kept: NDArray[np.int64]) -> int:
    count = 0
    for index in range(len(poses)):
        new = count < len(kept)
        for at in range(count):
            new = new and separation(poses[index], poses[kept[at]]) > apart
        if new:
            kept[count] = index
            count += 1
    return count
