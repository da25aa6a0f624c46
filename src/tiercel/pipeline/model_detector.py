"""Quantise a detector on a user's own video, and measure what that did to it."""

import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tiercel.detection.description import as_metadata
from tiercel.detection.detector import Detector
from tiercel.detection.result import Detection
from tiercel.errors import SourceError
from tiercel.frames.resizing import resized
from tiercel.image import Image
from tiercel.models.detector_quantiser import quantise_detector
from tiercel.pipeline.model_samples import spread

LEAST_AGREEMENT = 0.85
LEAST_OBJECTS = 10
_SAME = 0.5  # the intersection over union at which two boxes are one object


@dataclass(frozen=True)
class Comparison:
    """A quantised detector beside its original, on frames that it was not calibrated on."""

    frames: int
    original_objects: int
    quantised_objects: int
    overlaps: tuple[float, ...]  # of each object that both found
    original_ms: float
    quantised_ms: float

    @property
    def agreement(self) -> float:
        """The F1 score, with the original's objects as the truth."""
        return 2 * len(self.overlaps) / max(self.original_objects + self.quantised_objects, 1)

    @property
    def summary(self) -> str:
        overlap = f", overlap {statistics.mean(self.overlaps):.2f}" if self.overlaps else ""
        return (
            f"on {self.frames} frames kept apart: {self.original_objects} objects in float, "
            f"{self.quantised_objects} in int8, {len(self.overlaps)} in both "
            f"(agreement {self.agreement:.0%}{overlap})"
        )

    @property
    def speed(self) -> str:
        return f"{self.original_ms:.1f} ms a frame in float, {self.quantised_ms:.1f} ms in int8"

    @property
    def inaccuracy(self) -> list[str]:
        """Why the quantised detector's results should not be trusted, if so."""
        if self.original_objects < LEAST_OBJECTS:
            return [f"the input shows only {self.original_objects} objects to check it on"]
        if self.agreement < LEAST_AGREEMENT:
            return [f"it agrees with the original on only {self.agreement:.0%} of objects"]
        return []

    @property
    def objections(self) -> list[str]:
        """Why the quantised detector should not be used on this machine, if so."""
        slow = f"it is no faster here: {self.quantised_ms:.1f} ms against {self.original_ms:.1f}"
        return self.inaccuracy + [slow] * (self.quantised_ms >= self.original_ms)


def sample_frames(detector: Detector, frames: Iterable[Image], count: int) -> list[Image]:
    """Frames to calibrate on and to check on, in turn, already at the size the network takes."""

    def scaled(_: Image, frame: Image) -> Image:
        size = detector.scaled_size(frame.shape[1], frame.shape[0])
        return resized(frame, size)

    return spread(frames, 2 * count, scaled)


def halves(frames: Sequence[Image]) -> tuple[Sequence[Image], Sequence[Image]]:
    if len(frames) < 2:
        raise SourceError("quantising a detector needs two frames: one is kept to check it on")
    return frames[::2], frames[1::2]


def quantise_and_compare(original: Detector, frames: Sequence[Image], out: Path) -> Comparison:
    to_calibrate, to_check = halves(frames)
    metadata = as_metadata(original.layout, original.labels, original.scaling)
    quantise_detector(original.path, map(original.network_input, to_calibrate), out, metadata)
    return compare(original, Detector(out, original.settings), to_check)


def compare(original: Detector, quantised: Detector, frames: Sequence[Image]) -> Comparison:
    original.warm_up()
    quantised.warm_up()
    runs = [(_timed(original, frame), _timed(quantised, frame)) for frame in frames]
    overlaps = [each for (old, _), (new, _) in runs for each in shared_objects(old, new)]
    counts = [sum(len(run[side][0]) for run in runs) for side in (0, 1)]
    # Whatever else the machine is doing can only add time.
    times = [min(run[side][1] for run in runs) for side in (0, 1)]
    return Comparison(len(frames), counts[0], counts[1], tuple(overlaps), times[0], times[1])


def shared_objects(first: Sequence[Detection], second: Sequence[Detection]) -> list[float]:
    """The intersection over union of each pair of one label. No object is in two pairs."""
    free, overlaps = list(second), []
    for wanted in first:
        fits = [wanted.box.iou(each.box) * (each.label == wanted.label) for each in free]
        if max(fits, default=0) >= _SAME:
            overlaps.append(max(fits))
            del free[fits.index(max(fits))]
    return overlaps


def _timed(detector: Detector, frame: Image) -> tuple[list[Detection], float]:
    started = time.perf_counter()
    return detector.detect(frame), (time.perf_counter() - started) * 1e3
