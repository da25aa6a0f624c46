"""How far a pose may be from the truth."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.adjustment import UNKNOWNS, adjust
from tiercel.initialization.motion import DIRECTION_PER_ROTATION, Motion, separation
from tiercel.initialization.rules import PRESENT

# Errors of the lens and the shutter are shared by neighbours, so more matches do not cancel them.
_INDEPENDENT_MATCHES = 100
_NOISE_PER_TOLERANCE = 1 / 4.7
_STEPS = 6
_WORTH = np.array([DIRECTION_PER_ROTATION] * 3 + [1, 1])


def uncertainty(motion: Motion, pixels: NDArray[np.float32]) -> float:
    """In degrees of direction, or their equal in rotation; `pixels` are the matches' (N, 2)."""
    inliers = motion.fits[0] > 0
    pairs = np.repeat(motion.pairs[None], 7, axis=0)
    for axis in range(2):
        v = pixels[:, axis]
        thirds = np.searchsorted(
            np.sort(v[inliers])[[inliers.sum() // 3, 2 * inliers.sum() // 3]], v
        )
        pairs[3 * axis + 1 : 3 * axis + 4, PRESENT, : len(v)] = thirds != np.arange(3)[:, None]
    poses = np.repeat(motion.poses[:1], len(pairs), axis=0)
    information = adjust(poses, pairs, motion.tolerance, _STEPS)
    least = np.linalg.eigvalsh(information / np.outer(_WORTH, _WORTH))[:, 0]
    noise = (
        motion.tolerance
        * _NOISE_PER_TOLERANCE
        * math.sqrt(max(inliers.sum() / _INDEPENDENT_MATCHES, 1))
    )
    sig = np.degrees(noise / np.sqrt(np.maximum(least, 1e-20)))
    sep = np.degrees(separation(poses[1:], poses[0]))
    uncertainty.last = sig[0], sig.max(), sep.max()
    return float(max(sig[0], sep.max() / 2))
