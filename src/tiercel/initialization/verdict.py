"""Decide whether matches make a map, and if not, say why. A wrong map is worse than a late one."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.attempt import Reason
from tiercel.initialization.coverage import MIN_COVER, Coverage, votes_in
from tiercel.initialization.lens_error import share_explained
from tiercel.initialization.motion import Motion
from tiercel.initialization.rules import TRANSLATION, Floats
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.triangulation import triangulate
from tiercel.initialization.uncertainty import uncertainty

Mask = NDArray[np.bool_]
Refusal = tuple[Reason, str] | None

_MOVE = "move the camera sideways"
_SPREAD = "keep moving, with texture all over the view"
_STILL_PIXELS = 1.5  # a fixed camera shakes a little
_STILL_SHARE = 1 / 3  # of the votes
_CARRIED_VOTE = 1e-4  # what keeps its place while the camera moves is carried along with it
_SURROUNDING_SHARE = 0.15  # fewer votes do if they lie round the others
_TURN_SHARE = 0.6  # of the best pose's score
_TURN_PER_PARALLAX, _LEAST_TURN = 4, 0.5  # when turning is the likelier mistake; degrees
_AMPLE_PARALLAX = 3  # degrees: with more, turning is not the cause of a refusal
_MIN_INLIER_SHARE = 0.4
_MIN_LEAD, _MIN_ODDS = 0.05, 2  # over a rival: as a share of the score; wins for each loss
_CHANCE_VOTES = 8  # a lead that a few wrong matches could give
_POINT_PARALLAX = 0.36  # degrees: with less, a point's depth is mostly noise


class Verdict(NamedTuple):
    """`points` are those of the matches in `mapped`, for a baseline of 1."""

    reason: Reason
    explanation: str
    inliers: Mask
    parallax: float = 0.0
    mapped: Mask | None = None
    points: Floats | None = None


class Judge:
    """Of one frame's matches: `pixels` is (N, 2, 2), and `coverage` that of the first view."""

    def __init__(self, pixels: Floats, coverage: Coverage, settings: InitializerSettings) -> None:
        self._first, self._second = np.ascontiguousarray(pixels.swapaxes(0, 1))
        self._coverage, self._settings = coverage, settings
        self._cells = coverage.cells(self._first)
        self.votes = votes_in(self._cells)
        self._cover = coverage.share(self._cells)
        self._still = np.hypot(*(self._second - self._first).T) < _STILL_PIXELS

    @property
    def exhausted(self) -> bool:
        """Whether too few matches are left for this reference ever to give a map."""
        return len(self.votes) < self._settings.min_matches or self._cover < MIN_COVER

    def before_motion(self) -> Verdict | None:
        """The refusals that need no pose. If there is none, still matches lose their votes."""
        count, still = len(self.votes), self._still
        if count and (self._share(still) >= _STILL_SHARE or self._surrounds(still, ~still)):
            text = f"the camera is still: {still.sum()} of {count} matches have not moved; {_MOVE}"
            return Verdict(Reason.STILL_CAMERA, text, still)
        if self.exhausted:
            text = (
                f"{count} matches over {self._cover:.0%} of the view, and "
                f"{self._settings.min_matches} over {MIN_COVER:.0%} are needed; "
                "move more slowly, and turn less"
            )
            return Verdict(Reason.FEW_MATCHES, text, np.zeros(count, np.bool_))
        self.votes[still] *= _CARRIED_VOTE
        return None

    def of_motion(self, motion: Motion | None) -> Verdict:
        count = len(self.votes)
        if motion is None:
            text = f"the {count} matches lie too close together to fit a motion; {_SPREAD}"
            return Verdict(Reason.FEW_INLIERS, text, np.zeros(count, np.bool_))
        inliers = (motion.fits[0] > 0) & ~self._still
        points, angles = triangulate(motion.poses[0], motion.pairs, count)
        parallax = self._upper_quartile(angles, inliers)
        mapped = inliers & (angles > min(_POINT_PARALLAX, self._settings.min_parallax))
        refusal = (
            self._too_few_inliers(inliers)
            or self._too_little_parallax(motion, parallax, mapped)
            or self._ambiguous(motion)
            or self._uncertain(motion)
        )
        refusal = (_mostly_turned(motion, parallax) or refusal) if refusal else _bent_turn(motion)
        if refusal:
            return Verdict(*refusal, inliers, parallax)
        text = f"{mapped.sum()} points from {count} matches, at {parallax:.1f} degrees of parallax"
        return Verdict(Reason.INITIALIZED, text, inliers, parallax, mapped, points[mapped])

    def _upper_quartile(self, angles: Floats, chosen: Mask) -> float:
        """Not the median: going forward, the matches that last are those that hardly move."""
        order = np.argsort(angles)
        running = np.cumsum((self.votes * chosen)[order])
        return float(angles[order[np.searchsorted(running, 0.75 * running[-1])]])

    def _share(self, chosen: Mask) -> float:
        return float(self.votes @ chosen) / float(self.votes.sum())

    def _surrounds(self, resting: Mask, moving: Mask) -> bool:
        """An object that moves in a resting scene looks just like a near one before a far one.

        A bonnet, a caption or a skyline rests too, but in a strip, and not round what moves.
        """
        return self._share(resting) >= _SURROUNDING_SHARE and (
            self._coverage.extent(self._cells[resting]) > self._coverage.extent(self._cells[moving])
        )

    def _too_few_inliers(self, inliers: Mask) -> Refusal:
        # A camera that has hardly moved yet must not lose its reference for this.
        cells = self._cells[inliers | self._still]
        found, cover = len(cells), self._coverage.share(cells)
        enough = found >= self._settings.min_matches and self._share(inliers) >= _MIN_INLIER_SHARE
        if enough and cover >= MIN_COVER:
            return None
        if enough:
            text = f"the matches that fit one motion cover only {cover:.0%} of the first view"
            return Reason.FEW_INLIERS, f"{text}; turn less, and keep it in sight"
        return Reason.FEW_INLIERS, (
            f"only {found} of {len(inliers)} matches, over {cover:.0%} of the view, fit one "
            "motion; check the calibration, and look at a scene that does not move"
        )

    def _too_little_parallax(self, motion: Motion, parallax: float, mapped: Mask) -> Refusal:
        settings, turned = self._settings, motion.turn_fits > 0
        # With no true parallax a pose can invent some, by a wrong turn that a shift makes up for.
        turn_suffices = self.votes @ motion.turn_fits > _TURN_SHARE * (self.votes @ motion.fits[0])
        distant = (turned | (motion.fits[0] > 0)) & ~mapped
        if parallax < settings.min_parallax:
            text = (
                f"the parallax is {parallax:.2f} degrees, and {settings.min_parallax:g} is needed"
            )
        elif (points := np.count_nonzero(mapped)) < settings.min_matches:
            text = f"{points} points have enough parallax, and {settings.min_matches} are needed"
        elif turn_suffices:
            text = f"a turn alone explains {turned.sum()} of {len(turned)} matches"
        elif not self._coverage.is_scene(self._cells[mapped]) or self._surrounds(distant, mapped):
            text = f"only {points} matches in one part of the view show parallax"
        else:
            return None
        return Reason.LITTLE_PARALLAX, f"{text}; {_MOVE}, or nearer to the scene"

    def _ambiguous(self, motion: Motion) -> Refusal:
        """The best pose must win clearly on the matches that it and each rival disagree about."""
        gains = motion.fits[0] - motion.fits[1:]
        wins, losses = ((sign * gains > 0.5) @ self.votes for sign in (1, -1))
        needed = max(_MIN_LEAD * float(motion.fits[0] @ self.votes), _CHANCE_VOTES)
        close = (wins < _MIN_ODDS * losses) | (gains @ self.votes < needed)
        if not close.any():
            return None
        rival = 1 + int(close.argmax())
        cosine = float(motion.poses[rival, TRANSLATION:] @ motion.poses[0, TRANSLATION:])
        apart = math.degrees(math.acos(min(max(cosine, -1), 1)))
        best, other = np.count_nonzero(motion.fits[[0, rival]], axis=1)
        text = f"two poses, heading {apart:.0f} degrees apart, fit {best} and {other} matches"
        if motion.planar:
            advice = f"{_MOVE}, across its view, or show something that stands off the plane"
            return Reason.AMBIGUOUS_PLANE, f"{text} on a plane; {advice}"
        advice = "keep moving, with less in view that moves by itself"
        return Reason.AMBIGUOUS_MOTION, f"{text}; {advice}"

    def _uncertain(self, motion: Motion) -> Refusal:
        doubt = math.degrees(uncertainty(motion, self._first))
        allowed = self._settings.max_uncertainty
        if doubt <= allowed:
            return None
        text = f"the pose is uncertain by {doubt:.1f} degrees, and {allowed:g} is allowed"
        return Reason.UNCERTAIN, f"{text}; {_SPREAD}"


def _bent_turn(motion: Motion) -> Refusal:
    if share_explained(motion) <= _TURN_SHARE:
        return None
    text = "a turn alone explains the matches if the lens differs from its calibration"
    return Reason.PURE_ROTATION, f"{text}; check the calibration, and {_MOVE}"


def _mostly_turned(motion: Motion, parallax: float) -> Refusal:
    """Whichever check failed, this is then its cause."""
    turn = math.degrees(math.acos(min(max((float(np.trace(motion.turn)) - 1) / 2, -1), 1)))
    if parallax > _AMPLE_PARALLAX or turn <= max(_LEAST_TURN, _TURN_PER_PARALLAX * parallax):
        return None
    text = f"the camera has turned {turn:.1f} degrees for only {parallax:.2f} of parallax"
    return Reason.PURE_ROTATION, f"{text}; {_MOVE} as well"
