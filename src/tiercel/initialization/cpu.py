"""The heavy steps on the CPU."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel
from tiercel.executors.lanes import filled, load, store
from tiercel.executors.simd import LANES, lane_sum, span
from tiercel.initialization.algebra import matrix_of, vector_at
from tiercel.initialization.features import Features
from tiercel.initialization.rules import TRANSLATION, VOTE, Floats, hamming, support
from tiercel.initialization.steps import NO_DISTANCE

_INDEX_BITS = 16  # a candidate is one number: its distance, above its index
_NOBODY = NO_DISTANCE << _INDEX_BITS


class CpuSteps:
    """The executor."""

    def normalize(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        normalized, (means, scales) = np.empty_like(points), np.empty((2, 4), np.float32)
        _normalize(points, normalized, means, scales)
        return normalized, means, scales

    def nearest(
        self,
        descriptors: NDArray[np.uint64],
        expected: NDArray[np.int32],
        features: Features,
        radius: int,
    ) -> NDArray[np.int32]:
        x, y = features.pixels
        # How many features lie left of each column: they are in order of x.
        before = np.bincount(x + 1, minlength=1).cumsum()
        found = np.empty((3, len(expected)), np.int32)
        candidates = np.empty(len(x), np.int32)
        _nearest(descriptors, expected, features.descriptors, before, y, radius, candidates, found)
        return found

    def score(self, kind: int, models: Floats, pairs: Floats, tolerance: float) -> Floats:
        return _scored(kind, models, pairs, tolerance, 1)[0]

    def score_each(
        self, groups: Sequence[tuple[int, Floats]], pairs: Floats, tolerance: float
    ) -> list[Floats]:
        return [self.score(kind, models, pairs, tolerance) for kind, models in groups]


def supports(kind: int, models: Floats, pairs: Floats, tolerance: float) -> Floats:
    """`rules.support` of each of a few models by each pair."""
    return _scored(kind, models, pairs, tolerance, len(models))[1]


def _scored(
    kind: int, models: Floats, pairs: Floats, tolerance: float, rows: int
) -> tuple[Floats, Floats]:
    scores, each = np.empty(len(models), np.float32), np.empty((rows, pairs.shape[1]), np.float32)
    _score(kind, models, pairs, np.float32(tolerance**-2), scores, each)
    return scores, each


@kernel
def _normalize(points: Floats, normalized: Floats, means: Floats, scales: Floats) -> None:
    count = points.shape[1]
    for row in range(len(points)):
        mean = deviation = 0.0
        for at in range(count):
            mean += points[row, at]
        mean /= count
        for at in range(count):
            deviation += abs(points[row, at] - mean)
        scale = count / deviation if deviation > 0 else 1.0
        for at in range(count):
            normalized[row, at] = (points[row, at] - mean) * scale
        means[row], scales[row] = mean, scale


@kernel
def _nearest(
    descriptors: NDArray[np.uint64],
    expected: NDArray[np.int32],
    others: NDArray[np.uint64],
    before: NDArray[np.int64],
    rows: NDArray[np.int32],
    radius: int,
    candidates: NDArray[np.int32],
    found: NDArray[np.int32],
) -> None:
    """Unsigned indices and loops with no branch let the compiler use vectors."""
    for index in range(len(expected)):
        words = descriptors[:, index]
        descriptor = words[0], words[1], words[2], words[3]
        x, y = expected[index, 0], expected[index, 1]
        start = np.uint64(before[min(max(x - radius, 0), len(before) - 1)])
        stop = np.uint64(before[min(max(x + radius + 1, 0), len(before) - 1)])
        best = second = np.int32(_NOBODY)
        for at in range(start, stop):
            candidate = np.int32(hamming(descriptor, others, at) << _INDEX_BITS | np.int64(at))
            candidates[at] = candidate if abs(rows[at] - y) <= radius else np.int32(_NOBODY)
        for at in range(start, stop):
            best = min(best, candidates[at])
        for at in range(start, stop):
            second = min(second, np.int32(_NOBODY) if candidates[at] == best else candidates[at])
        found[0, index] = best & ((1 << _INDEX_BITS) - 1)
        found[1, index], found[2, index] = best >> _INDEX_BITS, second >> _INDEX_BITS


@kernel
def _score(
    kind: int, models: Floats, pairs: Floats, sharpness: np.float32, scores: Floats, each: Floats
) -> None:
    """Models take turns in the rows of `each`."""
    for index in range(len(models)):
        matrix, translation = matrix_of(models[index]), vector_at(models[index], TRANSLATION)
        total, row = filled(load(pairs[0], span(0)), 0), each[index % len(each)]
        for at in range(0, pairs.shape[1], LANES):
            fit = support(kind, matrix, translation, pairs, span(at), sharpness)
            store(row, span(at), fit)
            total += fit * load(pairs[VOTE], span(at))
        scores[index] = lane_sum(total)
