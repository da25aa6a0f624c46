"""Score foreground masks against labelled sequences in the CDnet layout."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tiercel.errors import SourceError
from tiercel.image import Image

LEAD_IN = 50  # frames that every method may learn from before it is scored

_MOVING = 255
_LAST_BACKGROUND_LABEL = 50  # shadow; above it, 85 is outside the region of interest, 170 unknown


@dataclass(frozen=True)
class LabelledSequence:
    """`truths` holds the scored frames only, by their index in `frames`."""

    name: str
    frames: tuple[Path, ...]
    truths: Mapping[int, Path]


def load_sequences(folder: Path | str) -> list[LabelledSequence]:
    """Every sequence at or under `folder`: a folder with `input` and `groundtruth` in it."""
    roots = sorted(each.parent for each in Path(folder).glob("**/groundtruth"))
    sequences = [_load(root) for root in roots if (root / "input").is_dir()]
    if not sequences:
        raise SourceError(
            f"no labelled sequence in {folder}: "
            "each needs input/in000001.jpg and groundtruth/gt000001.png onwards"
        )
    return sequences


def f_measure(sequence: LabelledSequence, segment: Callable[[Image], Image]) -> float:
    """Feed every frame to `segment` and score its masks, with counts summed over the sequence.

    Only the value 255 counts as foreground. With nothing to find and nothing found, it is 1.
    """
    hits = errors = 0
    for index, path in enumerate(sequence.frames):
        found = segment(_read(path, cv2.IMREAD_COLOR)) == _MOVING
        if index not in sequence.truths:
            continue
        truth = _read(sequence.truths[index], cv2.IMREAD_GRAYSCALE)
        if truth.shape != found.shape:
            raise SourceError(f"{sequence.truths[index]} is not the size of its frame's mask")
        moving, still = truth == _MOVING, truth <= _LAST_BACKGROUND_LABEL
        hits += int(np.count_nonzero(found & moving))
        errors += int(np.count_nonzero(found & still) + np.count_nonzero(~found & moving))
    return 2 * hits / (2 * hits + errors) if hits or errors else 1.0


def _load(root: Path) -> LabelledSequence:
    frames, truths = _numbered(root / "input"), _numbered(root / "groundtruth")
    span = _scored_span(root / "temporalROI.txt")
    scored = {
        index: truths[number]
        for index, number in enumerate(frames)
        if index >= LEAD_IN and number in truths and (span is None or number in span)
    }
    if not scored:
        raise SourceError(f"{root} has no labelled frame after its first {LEAD_IN}")
    return LabelledSequence(root.resolve().name, tuple(frames.values()), scored)


def _numbered(folder: Path) -> dict[int, Path]:
    matches = ((re.search(r"\d+$", path.stem), path) for path in folder.iterdir())
    return dict(sorted((int(match[0]), path) for match, path in matches if match))


def _scored_span(path: Path) -> range | None:
    if not path.is_file():
        return None
    try:
        first, last = map(int, path.read_text().split())
    except ValueError as error:
        raise SourceError(f"{path} must hold the first and last scored frame numbers") from error
    return range(first, last + 1)


def _read(path: Path, mode: int) -> Image:
    image = cv2.imread(str(path), mode)
    if image is None:
        raise SourceError(f"cannot read the image {path}")
    return np.asarray(image, np.uint8)
