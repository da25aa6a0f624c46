"""RANSAC for all kinds of model at once, on shared samples from a fixed seed."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.adjustment import UNKNOWNS
from tiercel.initialization.hypotheses import SAMPLE_SIZE, Hypotheses, Solver
from tiercel.initialization.rules import FUNDAMENTAL, HOMOGRAPHY, POSE, VOTE, Floats
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.steps import Steps

_KINDS = HOMOGRAPHY, HOMOGRAPHY, FUNDAMENTAL, POSE  # of the fields of `Hypotheses`
_FIRST_BATCH = 64
_SMALLEST_POOL = 100
_CLEAN_SAMPLES = 12  # wanted with no wrong match, since noise and a poor start spoil many of them


def ransac(
    solver: Solver,
    pairs: Floats,
    count: int,
    tolerance: float,
    settings: InitializerSettings,
    steps: Steps,
) -> Hypotheses:
    """The models of each kind, the best first. Batches grow until enough samples were clean."""
    rng, votes = np.random.default_rng(settings.seed), pairs[VOTE, :count]
    all_votes = float(votes.sum())
    # A shuffled share of the matches, each there about as often as its vote says.
    pool = np.argsort(rng.random(count) / votes)[: max(round(all_votes), _SMALLEST_POOL)]
    batches, scores = [], []
    drawn, wanted, best = 0, _FIRST_BATCH, 1.0
    while drawn < wanted:
        size = min(wanted - drawn, max(drawn, _FIRST_BATCH))
        batches.append(solver.solve(_draw(rng, pool, size)))
        kinds = list(zip(_KINDS, batches[-1], strict=True))
        scores.append(steps.score_each(kinds, pairs, tolerance))
        drawn, best = drawn + size, float(np.concatenate(scores[-1]).max(initial=best))
        enough = math.ceil(_CLEAN_SAMPLES * (all_votes / best) ** UNKNOWNS)
        wanted = min(enough, settings.max_samples)
    by_kind = zip(zip(*batches, strict=True), zip(*scores, strict=True), strict=True)
    return Hypotheses._make(
        np.concatenate(models).take(np.argsort(-np.concatenate(own), kind="stable"), axis=0)
        for models, own in by_kind
    )


def _draw(rng: np.random.Generator, pool: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """Even strides through the pool never repeat a match within a sample."""
    starts, strides = rng.random((2, size, 1))
    steps = (strides * (len(pool) // SAMPLE_SIZE) + 1).astype(int) * np.arange(SAMPLE_SIZE)
    return np.asarray(pool.take((starts * len(pool)).astype(int) + steps, mode="wrap"))
