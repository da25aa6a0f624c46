"""Whether a turn explains the matches once the lens may differ a little from its calibration.

A wrong focal length, centre or distortion bends the paths of a turning camera's matches, and a
pose would take that for parallax.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.motion import Motion
from tiercel.initialization.rules import VOTE

Doubles = NDArray[np.float64]

_STEPS = 4
_MOST_MATCHES = 200
_MOST_BEND = 0.5  # of the widest ray's angle: no calibration in use is further off


def share_explained(motion: Motion) -> float:
    """The score of the best such turn, as a share of the best pose's."""
    inliers = np.flatnonzero(motion.fits[0])
    chosen = inliers[:: -(-len(inliers) // _MOST_MATCHES)]
    rays = motion.pairs[:VOTE, chosen].T.reshape(-1, 2, 3).astype(np.float64)
    votes, fields = motion.pairs[VOTE, chosen], _fields(rays)
    turn, bend, weights = motion.rotation, np.zeros(fields.shape[-1]), votes.astype(np.float64)
    for _ in range(_STEPS):
        gaps, first = _gaps(rays + fields @ bend, turn)
        by_turn = np.cross(first[:, None], np.eye(3)).swapaxes(1, 2)
        slopes = np.concatenate([by_turn, fields[:, 1] - turn @ fields[:, 0]], axis=2)
        slopes -= first[:, :, None] * (first[:, None] @ slopes)  # a ray's length does not count
        roots = np.sqrt(weights)[:, None]
        system = (slopes * roots[..., None]).reshape(-1, slopes.shape[2])
        step = np.linalg.lstsq(system, -(gaps * roots).ravel(), rcond=1e-6)[0]
        turn, bend = cv2.Rodrigues(step[:3])[0] @ turn, bend + step[3:]
    if np.abs(fields @ bend).max() > _MOST_BEND * np.arccos(rays[..., 2].min()):
        return 0.0
    errors = np.square(_gaps(rays + fields @ bend, turn)[0]).sum(axis=1) / 2
    fits = np.maximum(1 - errors / motion.tolerance**2, 0) ** 3
    return float(votes @ fits / (votes @ motion.fits[0, chosen]))


def _fields(rays: Doubles) -> Doubles:
    """How each ray moves with each error of the lens: (match, view, axis, error)."""
    x, y, z = np.moveaxis(rays, -1, 0)
    sine = np.hypot(x, y)
    outward = np.stack([x * z, y * z, -sine * sine], axis=-1)
    across, down = (axis - rays * (rays @ axis)[..., None] for axis in np.eye(3)[:2])
    radial = [outward * (sine**power)[..., None] for power in (0, 2, 4)]
    return np.stack([*radial, across * z[..., None], down * z[..., None]], axis=-1)


def _gaps(rays: Doubles, turn: Doubles) -> tuple[Doubles, Doubles]:
    """From each first ray, turned, to its second; and the turned rays."""
    unit = rays / np.linalg.norm(rays, axis=2, keepdims=True)
    turned = unit[:, 0] @ turn.T
    return unit[:, 1] - turned, turned
