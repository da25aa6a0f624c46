"""Made-up input for the heavy steps, on which an accelerator is checked and timed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.agreement import Tolerance
from tiercel.executors.simd import LANES
from tiercel.initialization.features import WORDS, Features
from tiercel.initialization.rules import (
    FUNDAMENTAL,
    HOMOGRAPHY,
    MODEL_SIZE,
    POSE,
    TRANSLATION,
    VOTE,
)
from tiercel.initialization.steps import Steps

# Matching is exact. Sums are taken in another order.
TOLERANCES = {
    "normalized": Tolerance(absolute=1e-4),
    "means": Tolerance(absolute=1e-5),
    "scales": Tolerance(relative=1e-4),
    "scores": Tolerance(absolute=1e-2, relative=1e-3),
}

_SIZE, _FOCAL, RADIUS = np.array([640, 480]), 500, 100
_STEP = np.array([0.05, 0, 0])  # of the camera, before points about 4 away
_TOLERANCE = 0.01


class Trial:
    """`count` features seen from two places, and `hypotheses` models of each kind."""

    def __init__(self, count: int, hypotheses: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        pixels = rng.integers(0, _SIZE, (count, 2), np.int32)
        pixels = pixels[np.argsort(pixels[:, 0])]
        words = rng.integers(0, 2**64, (3, WORDS, count), np.uint64)
        unused = np.zeros((1, 1), np.uint8), np.zeros(count, np.int32), np.zeros(count, np.float32)
        self.features = Features(unused[0], pixels.T.copy(), *unused[1:], words[0])
        self.descriptors = words[0] ^ (words[1] & words[2])
        self.expected = pixels + rng.integers(-120, 120, pixels.shape, np.int32)

        first = np.c_[(pixels - _SIZE / 2) / _FOCAL, np.ones(count)] * rng.uniform(3, 5, (count, 1))
        views = np.array([first, first + _STEP + rng.normal(0, 0.005, first.shape)]).swapaxes(1, 2)
        self.points = np.ascontiguousarray(np.vstack(views[:, :2] / views[:, 2:]), np.float32)
        self.pairs = np.zeros((VOTE + 1, -(-count // LANES) * LANES), np.float32)
        self.pairs[:VOTE, :count] = np.vstack(views / np.linalg.norm(views, axis=1, keepdims=True))
        self.pairs[VOTE, :count] = rng.uniform(0.5, 1, count)

        truths = {
            HOMOGRAPHY: np.eye(3) + np.outer(_STEP, (0, 0, 1 / 4)),
            FUNDAMENTAL: np.cross(np.eye(3), (1, 0, 0)),
            POSE: np.eye(3),
        }
        self.groups = []
        for kind, matrix in truths.items():
            models = rng.normal(0, 0.002, (hypotheses, MODEL_SIZE)).astype(np.float32)
            models[:, :TRANSLATION] += matrix.ravel()
            models[:, TRANSLATION:] = 1, 0, 0
            self.groups.append((kind, models))

    def run(self, steps: Steps) -> dict[str, NDArray[Any]]:
        normalized, means, scales = steps.normalize(self.points)
        return {
            "normalized": normalized,
            "means": means,
            "scales": scales,
            "nearest": steps.nearest(self.descriptors, self.expected, self.features, RADIUS),
            "scores": np.concatenate(steps.score_each(self.groups, self.pairs, _TOLERANCE)),
        }
