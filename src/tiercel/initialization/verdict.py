"""Decide whether matches make a map, and if not, say why. A wrong map is worse than a late one."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.attempt import Reason
from tiercel.initialization.motion import Motion, separation
from tiercel.initialization.rules import Floats
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.triangulation import triangulate
from tiercel.initialization.uncertainty import uncertainty

Mask = NDArray[np.bool_]

_MOVE = "move the camera sideways"
_STILL_PIXELS = 0.7
_BACKGROUND_SHARE = 1 / 3  # of the matches, wherever they lie
_SURROUNDING_SHARE, _SURROUNDING_SPREAD = 0.1, 0.75  # fewer do, if they spread about as all do
_TURN_SHARE = 0.6  # of the best pose's score
_TURN_PER_PARALLAX, _LEAST_TURN = 5, 0.5  # when turning is the likelier mistake; degrees
_MIN_INLIER_SHARE = 0.35
_MIN_LEAD, _MIN_ODDS = 0.05, 2  # over a rival: as a share of the score; wins for each loss
_POINT_PARALLAX = 0.36  # degrees: with less, a point's depth is mostly noise


class Verdict(NamedTuple):
    """`points` are those of the matches in `mapped`, for a baseline of 1."""

    reason: Reason
    explanation: str
    inliers: Mask
    parallax: float = 0.0
    mapped: Mask | None = None
    points: Floats | None = None


def judge_stillness(pixels: Floats) -> Verdict | None:
    """An object that moves before a fixed camera looks just like a near scene before a far one."""
    moves = pixels[:, 1] - pixels[:, 0]
    still = np.hypot(moves[:, 0], moves[:, 1]) < _STILL_PIXELS
    if not _is_background(still, pixels[:, 0]):
        return None
    text = f"the camera is still: {still.sum()} of {len(still)} matches have not moved; {_MOVE}"
    return Verdict(Reason.STILL_CAMERA, text, still)


def judge(motion: Motion | None, pixels: Floats, settings: InitializerSettings) -> Verdict:
    """`pixels` are the matches' (N, 2, 2)."""
    count = len(pixels)
    inliers = motion.fits[0] > 0 if motion else np.zeros(count, np.bool_)
    found = int(np.count_nonzero(inliers))
    needed = max(settings.min_matches, math.ceil(_MIN_INLIER_SHARE * count))
    if motion is None or found < needed:
        text = (
            f"only {found} of {count} matches fit one motion, and {needed} must; "
            "check the calibration, and look at a scene that does not move"
        )
        return Verdict(Reason.FEW_INLIERS, text, inliers)
    points, angles = triangulate(motion.poses[0], motion.pairs, count)
    parallax = float(np.partition(angles[inliers], found // 2)[found // 2])
    mapped = inliers & (angles > min(_POINT_PARALLAX, settings.min_parallax))
    refusal = (
        _too_little_parallax(motion, parallax, int(np.count_nonzero(mapped)), settings)
        or _ambiguous(motion)
        or _uncertain(motion, pixels[:, 0], settings)
    )
    if refusal:
        return Verdict(*refusal, inliers, parallax)
    text = f"{mapped.sum()} points from {count} matches, with {parallax:.1f} degrees of parallax"
    return Verdict(Reason.INITIALIZED, text, inliers, parallax, mapped, points[mapped])


def _is_background(chosen: Mask, pixels: Floats) -> bool:
    """Whether `chosen` are more than a caption, or a part of the robot, could account for."""
    share = np.count_nonzero(chosen) / len(chosen)
    if share >= _BACKGROUND_SHARE or share < _SURROUNDING_SHARE:
        return share >= _BACKGROUND_SHARE
    return _spread(pixels[chosen]) >= _SURROUNDING_SPREAD * _spread(pixels)


def _spread(pixels: Floats) -> float:
    """The area of the rectangle that has the same second moments."""
    centred = pixels - pixels.mean(axis=0, dtype=np.float64)
    (xx, xy), (_, yy) = (centred.T @ centred / len(pixels)).tolist()
    return 12 * math.sqrt(max(xx * yy - xy * xy, 0))


def _too_little_parallax(
    motion: Motion, parallax: float, points: int, settings: InitializerSettings
) -> tuple[Reason, str] | None:
    # With no true parallax a pose can invent some, by a wrong rotation that a shift makes up for.
    turn_suffices = motion.turn_fits.sum() > _TURN_SHARE * motion.fits[0].sum()
    if not turn_suffices and parallax >= settings.min_parallax and points >= settings.min_matches:
        return None
    turn = math.degrees(math.acos(min(max((float(np.trace(motion.turn)) - 1) / 2, -1), 1)))
    if turn > max(_LEAST_TURN, _TURN_PER_PARALLAX * parallax):
        text = f"the camera has turned {turn:.1f} degrees for {parallax:.2f} of parallax"
        return Reason.PURE_ROTATION, f"{text}; {_MOVE} as well"
    if turn_suffices:
        text = f"a turn of {turn:.1f} degrees explains {np.count_nonzero(motion.turn_fits)} matches"
    elif parallax < settings.min_parallax:
        text = f"the parallax is {parallax:.2f} degrees, and {settings.min_parallax:g} is needed"
    else:
        text = f"{points} points have enough parallax, and {settings.min_matches} are needed"
    return Reason.LITTLE_PARALLAX, f"{text}; {_MOVE}, or nearer to the scene"


def _ambiguous(motion: Motion) -> tuple[Reason, str] | None:
    """The best pose must win clearly on the matches that it and each rival disagree about."""
    gains = motion.fits[0] - motion.fits[1:]
    wins, losses = (np.where(sign * gains > 0.5, sign * gains, 0).sum(axis=1) for sign in (1, -1))
    close = (wins < _MIN_ODDS * losses) | (gains.sum(axis=1) < _MIN_LEAD * motion.fits[0].sum())
    if not close.any():
        return None
    rival = 1 + int(close.argmax())
    apart = math.degrees(separation(motion.poses[[rival]], motion.poses[0])[0])
    best, other = np.count_nonzero(motion.fits[[0, rival]], axis=1)
    text = f"two poses {apart:.0f} degrees apart fit {best} and {other} matches"
    if motion.planar:
        advice = "move along it, not towards it, or bring something nearer into view"
        return Reason.AMBIGUOUS_PLANE, f"{text} on a plane; {advice}"
    return Reason.AMBIGUOUS_MOTION, f"{text}; keep moving, with less in view that moves by itself"


def _uncertain(
    motion: Motion, pixels: Floats, settings: InitializerSettings
) -> tuple[Reason, str] | None:
    doubt = uncertainty(motion, pixels)
    if doubt <= settings.max_uncertainty:
        return None
    text = (
        f"the pose is uncertain by {doubt:.1f} degrees, and {settings.max_uncertainty:g} is allowed"
    )
    return Reason.UNCERTAIN, f"{text}; keep moving, with texture all over the view"
