"""Choose the candidates to report, and move their boxes to the frame."""

import numpy as np
from numpy.typing import NDArray

from tiercel.detection.canvas import Placement
from tiercel.detection.heads import Floats, Size
from tiercel.executors.compile import kernel, rule


def select(
    candidates: Floats, max_overlap: float, limit: int, placement: Placement, frame: Size
) -> NDArray[np.float64]:
    """Rows of x, y, width, height, score and class, best first.

    A candidate is compared only with those already kept, so `limit` bounds the work for each.
    """
    ranked = candidates[np.argsort(-candidates[:, 4], kind="stable")]
    chosen = np.empty((limit, 6))
    return chosen[: _suppress(ranked, max_overlap, tuple(placement), frame, chosen)]


@kernel
def _suppress(
    ranked: Floats,
    max_overlap: float,
    placement: tuple[int, ...],
    frame: Size,
    chosen: NDArray[np.float64],
) -> int:
    """The kept boxes move to the front of `ranked`, where they are compared before clipping."""
    count = 0
    for index in range(len(ranked)):
        if count == len(chosen):
            break
        box, row = ranked[index], chosen[count]
        keep = True
        for axis in range(2):
            scale = frame[axis] / placement[axis + 2]
            start, end = (
                (box[axis] - placement[axis]) * scale,
                (box[axis + 2] - placement[axis]) * scale,
            )
            row[axis] = max(start, 0.0)
            row[axis + 2] = min(end, frame[axis]) - row[axis]
            keep &= -np.inf < start < end < np.inf and row[axis + 2] > 0
        for better in range(count):
            if keep and ranked[better, 5] == box[5]:
                keep = not _overlaps(ranked[better], box, max_overlap)
        if keep:
            row[4], row[5] = box[4], box[5]
            for column in range(6):
                ranked[count, column] = box[column]
            count += 1
    return count


@rule
def _overlaps(first: Floats, second: Floats, limit: float) -> bool:
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    areas = (first[2] - first[0]) * (first[3] - first[1])
    areas += (second[2] - second[0]) * (second[3] - second[1])
    return bool(width > 0 and height > 0 and width * height > limit * (areas - width * height))
