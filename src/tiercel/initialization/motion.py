"""Find the poses that matched rays allow. Whether to trust the best is for `verdict` to say."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.memory import aligned_zeros
from tiercel.executors.simd import LANES
from tiercel.initialization.adjustment import adjust
from tiercel.initialization.cpu import supports
from tiercel.initialization.decomposition import poses_of_fundamental, poses_of_homography
from tiercel.initialization.hypotheses import SAMPLE_SIZE, Solver, as_models
from tiercel.initialization.ransac import ransac
from tiercel.initialization.rules import (
    FUNDAMENTAL,
    HOMOGRAPHY,
    POSE,
    TRANSLATION,
    VOTE,
    Floats,
)
from tiercel.initialization.separation import distinct
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.steps import Steps

_PLANAR_RATIO = 0.4  # of the homography's score to the sum of both models'
_SEEDS = 6  # poses from samples that are adjusted
_SEED_APART = math.radians(15)
_RIVAL_APART = math.radians(5)
_STEPS = 12
TOLERANCE_PER_NOISE = 4.7  # with which Tukey's loss is 95% efficient
_TOLERANCE_PER_MEDIAN = TOLERANCE_PER_NOISE / 0.6745
_TIGHTEST = 0.5  # of the tolerance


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
    rays: Floats, votes: Floats, focal: float, settings: InitializerSettings, steps: Steps
) -> Motion | None:
    """From (N, 2, 3) unit rays ahead of both views. None if every sample is degenerate."""
    count, tolerance = len(rays), settings.tolerance / focal
    if count < SAMPLE_SIZE:
        return None
    pairs = _as_pairs(rays, votes)
    solver = Solver(pairs, count, steps)
    turns, planes, fundamentals, poses = ransac(solver, pairs, count, tolerance, settings, steps)
    if not len(turns):
        return None
    # Any direction suits a camera that has only turned, and no sample may have given one.
    poses = np.concatenate([poses, as_models(turns[0, :TRANSLATION], np.array([0.0, 0, 1]))])
    seeds = [distinct(poses, _SEED_APART, _SEEDS)]
    planar = False
    if len(planes):
        plane = solver.refit_homography(_weights(planes[:1], pairs, 2 * tolerance))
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
    tolerance = _suited_tolerance(supports(POSE, poses[:1], pairs, tolerance)[0, :count], tolerance)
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


def _as_pairs(rays: Floats, votes: Floats) -> Floats:
    count = len(rays)
    padded = -(-count // LANES) * LANES
    pairs = aligned_zeros((VOTE + 1) * padded, np.float32).reshape(-1, padded)
    pairs[:VOTE, :count], pairs[VOTE, :count] = rays.reshape(count, VOTE).T, votes
    return pairs


def _by_score(poses: Floats, pairs: Floats, tolerance: float, steps: Steps) -> Floats:
    return poses[np.argsort(-steps.score(POSE, poses, pairs, tolerance), kind="stable")]


def _adjusted(poses: Floats, pairs: Floats, tolerance: float, steps: Steps) -> Floats:
    adjust(poses, pairs, tolerance, _STEPS)
    poses = _by_score(poses, pairs, tolerance, steps)
    return distinct(poses, _RIVAL_APART, len(poses))


def _suited_tolerance(fits: Floats, tolerance: float) -> float:
    """Sharp matches tell poses apart sooner, and let fewer moving points in."""
    inliers = np.sort(fits[fits > 0])
    if not len(inliers):
        return tolerance
    median_error = math.sqrt(max(1 - float(inliers[len(inliers) // 2]) ** (1 / 3), 0))
    return tolerance * min(max(_TOLERANCE_PER_MEDIAN * median_error, _TIGHTEST), 1)


def _weights(homography: Floats, pairs: Floats, tolerance: float) -> Floats:
    return np.asarray(supports(HOMOGRAPHY, homography, pairs, tolerance)[0] * pairs[VOTE])


def _refit_turn(turn: Floats, pairs: Floats, tolerance: float) -> Floats:
    """Kabsch's fit to the matches that `turn` suits."""
    weights = _weights(turn, pairs, 2 * tolerance).astype(np.float64)
    left, _, right = np.linalg.svd((pairs[3:VOTE] * weights) @ pairs[:3].T)
    left[:, 2] *= np.linalg.det(left @ right)
    return as_models(left @ right) if weights.any() else turn
