"""Score a tracker's boxes against the truth, as the OTB benchmark does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiercel.errors import BoxError, SourceError
from tiercel.frames.box_files import read_boxes

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
DISTANCE_THRESHOLDS = np.arange(51)  # pixels


@dataclass(frozen=True)
class TrackingSequence:
    """Frames, and the target's box in each: a row of NaN where it is absent."""

    name: str
    source: Path
    truth: NDArray[np.float64]


@dataclass(frozen=True)
class TrackingScore:
    """The share of scored frames that pass each threshold."""

    success: NDArray[np.float64]  # intersection over union above each of OVERLAP_THRESHOLDS
    precision: NDArray[np.float64]  # centre within each of DISTANCE_THRESHOLDS

    @property
    def auc(self) -> float:
        return float(self.success.mean())

    @property
    def precision_at_20(self) -> float:
        return float(self.precision[20])


def load_tracking_sequences(folder: Path | str) -> list[TrackingSequence]:
    """Each subfolder that has a groundtruth.txt, with its frames in img/ or video.mp4."""
    sequences = []
    for truth in sorted(Path(folder).glob("*/groundtruth.txt")):
        sources = [path for name in ("img", "video.mp4") if (path := truth.parent / name).exists()]
        if not sources:
            raise SourceError(f"{truth.parent} has neither img/ nor video.mp4")
        sequences.append(TrackingSequence(truth.parent.name, sources[0], read_boxes(truth)))
    if not sequences:
        raise SourceError(f"{folder} has no subfolder with a groundtruth.txt")
    return sequences


def score(boxes: ArrayLike, truth: ArrayLike) -> TrackingScore:
    """Frames whose truth is NaN or empty are not scored; a box of NaN is a miss."""
    found, wanted = (np.asarray(each, np.float64).reshape(-1, 4) for each in (boxes, truth))
    if len(found) != len(wanted):
        raise BoxError(f"there are {len(found)} boxes, but the truth has {len(wanted)}")
    present = np.isfinite(wanted).all(axis=1) & (wanted[:, 2:] > 0).all(axis=1)
    if not present.any():
        raise BoxError("the truth has no box to score against")
    corner, size = np.hsplit(found[present], 2)
    true_corner, true_size = np.hsplit(wanted[present], 2)
    sides = np.minimum(corner + size, true_corner + true_size) - np.maximum(corner, true_corner)
    shared = np.maximum(sides, 0).prod(axis=1)
    # Rounding can lift the overlap of equal boxes above 1, which is the last threshold.
    overlap = np.minimum(shared / (size.prod(axis=1) + true_size.prod(axis=1) - shared), 1)
    distance = np.linalg.norm(corner - true_corner + (size - true_size) / 2, axis=1)
    return TrackingScore(
        (overlap[:, None] > OVERLAP_THRESHOLDS).mean(axis=0),
        (distance[:, None] <= DISTANCE_THRESHOLDS).mean(axis=0),
    )
