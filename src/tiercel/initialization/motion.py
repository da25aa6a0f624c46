"""Find the poses that matched rays allow. Whether to trust the best is for `verdict` to say."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.memory import aligned_zeros
from tiercel.executors.simd import LANES
from tiercel.initialization.adjustment import UNKNOWNS, adjust
from tiercel.initialization.cpu import supports
from tiercel.initialization.decomposition import poses_of_fundamental, poses_of_homography
from tiercel.initialization.hypotheses import SAMPLE_SIZE, Solver, as_models
from tiercel.initialization.rules import (
    FUNDAMENTAL,
    HOMOGRAPHY,
    POSE,
    PRESENT,
    TRANSLATION,
    Floats,
)
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.steps import Steps

_KINDS = HOMOGRAPHY, HOMOGRAPHY, FUNDAMENTAL, POSE  # of the fields of `Hypotheses`
_FIRST_BATCH = 64
_CLEAN_SAMPLES = 12  # wanted with no wrong match, since noise and a poor start spoil many of them
_PLANAR_RATIO = 0.45  # of the homography's score to the sum of both models'
_SEEDS = 6  # poses from samples that are adjusted
_SEED_APART = math.radians(15)
_RIVAL_APART = math.radians(5)
DIRECTION_PER_ROTATION = 5  # an error in rotation is as bad as this many times it in direction
_STEPS = 12
_TOLERANCE_PER_MEDIAN = 7  # Tukey's 4.7 standard deviations, for 95% efficiency
_TIGHTEST = 0.25  # of the tolerance


@dataclass(frozen=True)
class Motion:
    """Distinct poses, the best first. Angles are in radians."""

    pairs: Floats
    poses: Floats
    fits: Floats  # the support of each pose by each match, at `tolerance`
    tolerance: float  # suited to the matches' own noise
    planar: bool
    turn: Floats  # the best rotation with no translation, (3, 3)
    turn_fits: Floats

    @property
    def rotation(self) -> NDArray[np.float64]:
        left, _, right = np.linalg.svd(self.poses[0, :TRANSLATION].reshape(3, 3).astype(float))
        return np.asarray(left @ right)

    @property
    def direction(self) -> NDArray[np.float64]:
        return self.poses[0, TRANSLATION:].astype(np.float64)


def find_motion(
    rays: Floats, focal: float, settings: InitializerSettings, steps: Steps
) -> Motion | None:
    """From (N, 2, 3) unit rays ahead of both views. None if every sample is degenerate."""
    count, tolerance = len(rays), settings.tolerance / focal
    if count < SAMPLE_SIZE:
        return None
    pairs = _as_pairs(rays)
    solver = Solver(pairs, count, steps)
    turns, planes, fundamentals, poses = _ranked(solver, pairs, count, tolerance, settings, steps)
    if not len(turns):
        return None
    # Any direction suits a camera that has only turned, and no sample may have given one.
    poses = np.concatenate([poses, as_models(turns[0, :TRANSLATION], np.array([0.0, 0, 1]))])
    seeds = [poses[_distinct(poses, _SEED_APART, _SEEDS)]]
    planar = False
    if len(plane := planes[:1]):
        for _ in range(2):
            plane = solver.refit_homography(supports(HOMOGRAPHY, plane, pairs, tolerance)[0])
        plane_score = steps.score(HOMOGRAPHY, plane, pairs, tolerance)[0]
        general_score = max(
            steps.score(POSE, poses[:1], pairs, tolerance)[0],
            steps.score(FUNDAMENTAL, fundamentals[:1], pairs, tolerance).sum(),
        )
        planar = bool(plane_score > _PLANAR_RATIO * (plane_score + general_score))
        # Even where a plane is not the whole scene, its second pose is the likeliest rival.
        seeds.append(_by_score(poses_of_homography(plane[0]), pairs, tolerance, steps)[:3])
    if len(fundamentals) and not planar:  # a plane leaves the fundamental matrix undetermined
        seeds.append(_by_score(poses_of_fundamental(fundamentals[0]), pairs, tolerance, steps)[:1])
    poses = _adjusted(np.concatenate(seeds), pairs, tolerance, steps)
    tolerance = _suited_tolerance(supports(POSE, poses[:1], pairs, tolerance)[0], tolerance)
    poses = _adjusted(poses, pairs, tolerance, steps)
    turn = _refit_turn(turns[:1], pairs, tolerance)
    return Motion(
        pairs,
        poses,
        supports(POSE, poses, pairs, tolerance)[:, :count],
        tolerance,
        planar,
        turn[0, :TRANSLATION].reshape(3, 3),
        supports(HOMOGRAPHY, turn, pairs, tolerance)[0, :count],
    )


def _as_pairs(rays: Floats) -> Floats:
    count = len(rays)
    padded = -(-count // LANES) * LANES
    pairs = aligned_zeros((PRESENT + 1) * padded, np.float32).reshape(-1, padded)
    pairs[:PRESENT, :count], pairs[PRESENT, :count] = rays.reshape(count, PRESENT).T, 1
    return pairs


def _ranked(
    solver: Solver,
    pairs: Floats,
    count: int,
    tolerance: float,
    settings: InitializerSettings,
    steps: Steps,
) -> list[Floats]:
    """RANSAC on shared samples: the models of each kind, the best first."""
    rng = np.random.default_rng(settings.seed)
    order, batches, scores = rng.permutation(count), [], []
    drawn, wanted = 0, _FIRST_BATCH
    while drawn < wanted:
        # Even strides through a shuffled order never repeat a match.
        size = min(wanted - drawn, max(drawn, _FIRST_BATCH))
        starts, strides = (rng.random((2, size, 1)) * [[[count]], [[count // SAMPLE_SIZE]]]).astype(
            int
        )
        batches.append(
            solver.solve(order[(starts + (strides + 1) * np.arange(SAMPLE_SIZE)) % count])
        )
        kinds = zip(_KINDS, batches[-1], strict=True)
        scores.append([steps.score(kind, models, pairs, tolerance) for kind, models in kinds])
        drawn += size
        best = max(float(each.max(initial=1)) for batch in scores for each in batch)
        wanted = min(math.ceil(_CLEAN_SAMPLES * (count / best) ** UNKNOWNS), settings.max_samples)
    return [
        np.concatenate(models)[np.argsort(-np.concatenate(own), kind="stable")]
        for models, own in zip(zip(*batches, strict=True), zip(*scores, strict=True), strict=True)
    ]


def _by_score(poses: Floats, pairs: Floats, tolerance: float, steps: Steps) -> Floats:
    return poses[np.argsort(-steps.score(POSE, poses, pairs, tolerance), kind="stable")]


def _adjusted(poses: Floats, pairs: Floats, tolerance: float, steps: Steps) -> Floats:
    adjust(poses, pairs, tolerance, _STEPS)
    poses = _by_score(poses, pairs, tolerance, steps)
    return poses[_distinct(poses, _RIVAL_APART, len(poses))]


def separation(poses: Floats, pose: Floats) -> Floats:
    """About the angle between directions, or its equal in rotation if that is more."""
    squares = np.square(poses - pose)
    turned = squares[:, :TRANSLATION].sum(axis=1) * (DIRECTION_PER_ROTATION**2 / 2)
    return np.asarray(np.sqrt(np.maximum(turned, squares[:, TRANSLATION:].sum(axis=1))))


def _distinct(poses: Floats, apart: float, most: int) -> list[int]:
    """The first poses that are each `apart` from all those before."""
    kept, left = [], np.ones(len(poses), np.bool_)
    while len(kept) < most and left[first := int(left.argmax())]:
        kept.append(first)
        left &= separation(poses, poses[first]) > apart
    return kept


def _suited_tolerance(fits: Floats, tolerance: float) -> float:
    """Sharp matches tell poses apart sooner, and let fewer moving points in."""
    inliers = np.sort(fits[fits > 0])
    if not len(inliers):
        return tolerance
    median_error = math.sqrt(max(1 - float(inliers[len(inliers) // 2]) ** (1 / 3), 0))
    return tolerance * min(max(_TOLERANCE_PER_MEDIAN * median_error, _TIGHTEST), 1)


def _refit_turn(turn: Floats, pairs: Floats, tolerance: float) -> Floats:
    """Kabsch's fit to the matches that `turn` suits."""
    weights = supports(HOMOGRAPHY, turn, pairs, 2 * tolerance)[0].astype(np.float64)
    left, _, right = np.linalg.svd((pairs[3:PRESENT] * weights) @ pairs[:3].T)
    left[:, 2] *= np.linalg.det(left @ right)
    return as_models(left @ right) if weights.any() else turn
