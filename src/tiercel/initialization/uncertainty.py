"""How far a pose may be from the truth, in radians of direction or their equal in rotation.

Noise is the least of it. Wrong maps come from errors that many matches share, so the pose is also
found again under other assumptions, and must stay where it is.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.adjustment import UNKNOWNS, adjust
from tiercel.initialization.motion import TOLERANCE_PER_NOISE, Motion
from tiercel.initialization.rules import VOTE, Floats
from tiercel.initialization.separation import DIRECTION_PER_ROTATION, separation

_WORTH = np.array([DIRECTION_PER_ROTATION] * 3 + [1, 1])
_INDEPENDENT_VOTES = 100  # neighbours share the lens's errors, so more do not cancel them
_SHIFT_PER_DEVIATION = 1.5
_STEPS = 6
_SHUTTER_TURN = math.radians(1)  # a likely turn of a hand-held camera while its rows are read


def uncertainty(motion: Motion, pixels: Floats) -> float:
    """`pixels` are the matches' in the first view, (N, 2)."""
    votes = motion.pairs[VOTE, : len(pixels)] * (motion.fits[0] > 0)
    crowding = max(float(votes.sum()) / _INDEPENDENT_VOTES, 1)
    variance = (motion.tolerance / TOLERANCE_PER_NOISE) ** 2 * crowding
    rows = pixels[:, 1] - votes @ pixels[:, 1] / votes.sum()
    rows /= np.ptp(rows) + 1
    _, moments = _adjusted(motion, np.array([votes, votes * rows, votes * rows * rows]), 1)
    information = moments[0, :UNKNOWNS, :UNKNOWNS] / np.outer(_WORTH, _WORTH)
    least = float(np.linalg.eigvalsh(information)[0])
    if not least > variance:
        return math.pi / 2
    shift = max(_shutter_shift(moments, variance), _regional_shift(motion, pixels, votes))
    return max(math.sqrt(variance / least), shift / _SHIFT_PER_DEVIATION)


def _adjusted(motion: Motion, votes: Floats, steps: int) -> tuple[Floats, NDArray[np.float64]]:
    """The best pose, adjusted under each row of votes, and its normal equations."""
    pairs = np.repeat(motion.pairs[None], len(votes), axis=0)
    pairs[:, VOTE, : votes.shape[1]] = votes
    poses = np.repeat(motion.poses[:1], len(votes), axis=0)
    return poses, adjust(poses, pairs, motion.tolerance, steps)


def _regional_shift(motion: Motion, pixels: Floats, votes: Floats) -> float:
    """The most that the pose moves without a third of the view, where something may be moving."""
    thirds = np.empty((2, 1, len(votes)), np.int8)
    for axis in range(2):
        order = np.argsort(pixels[:, axis].astype(np.int16), kind="stable")
        running = np.cumsum(votes[order])
        thirds[axis, 0, order] = running * (2.999 / running[-1])
    kept = (thirds != np.arange(3, dtype=np.int8)[:, None]).reshape(6, -1)
    poses, _ = _adjusted(motion, kept * motion.pairs[VOTE, : len(votes)], _STEPS)
    return max(separation(pose, motion.poses[0]) for pose in poses)


def _shutter_shift(moments: NDArray[np.float64], variance: float) -> float:
    """How far the pose moves if the rotation may change from row to row, as a rolling shutter's.

    The three new slopes are those of the rotation times the row. `moments`, the normal equations
    weighted by the row to the powers 0, 1 and 2, therefore hold all their products.
    """
    plain, mixed, squared = moments
    system = np.empty((UNKNOWNS + 3, UNKNOWNS + 3))
    system[:UNKNOWNS, :UNKNOWNS] = plain[:UNKNOWNS, :UNKNOWNS]
    system[:UNKNOWNS, UNKNOWNS:] = mixed[:UNKNOWNS, :3]
    system[UNKNOWNS:, :UNKNOWNS] = mixed[:3, :UNKNOWNS]
    system[UNKNOWNS:, UNKNOWNS:] = squared[:3, :3] + np.eye(3) * (variance / _SHUTTER_TURN**2)
    slopes = np.concatenate([plain[:UNKNOWNS, UNKNOWNS], mixed[:3, UNKNOWNS]])
    step = np.linalg.solve(system, slopes)[:UNKNOWNS] * _WORTH
    return max(math.hypot(*step[:3]), math.hypot(*step[3:]))
