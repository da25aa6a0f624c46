"""Score detections against the truth, as the COCO benchmark does."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.detection.result import Detection
from tiercel.errors import SourceError
from tiercel.image import Image

OVERLAP_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_A_CLASS = 100  # in one picture
_MISS, _HIT, _IGNORED = range(3)


class Annotation(NamedTuple):
    """A crowd is a region of many objects: finding one there is neither right nor wrong."""

    box: Box
    label: str
    crowd: bool = False


@dataclass(frozen=True)
class AnnotatedPicture:
    """A picture's file, and all that is in it."""

    path: Path
    truth: list[Annotation] = field(default_factory=list)

    def read(self) -> Image:
        if (picture := cv2.imread(str(self.path))) is None:
            raise SourceError(f"cannot read the picture {self.path}")
        return np.asarray(picture, np.uint8)


class DetectionScore(NamedTuple):
    """Mean average precision over all of `OVERLAP_THRESHOLDS`, and at the first."""

    mean: float
    at_50: float


def load_coco(folder: Path | str) -> list[AnnotatedPicture]:
    """A folder such as coco/val2017, which coco/annotations/instances_val2017.json describes."""
    folder = Path(folder).absolute()
    index = folder.parent / "annotations" / f"instances_{folder.name}.json"
    try:
        content = json.loads(index.read_bytes())
        names = {each["id"]: each["name"] for each in content["categories"]}
        images = sorted(content["images"], key=lambda each: each["id"])
        pictures = {each["id"]: AnnotatedPicture(folder / each["file_name"]) for each in images}
        for each in content["annotations"]:
            label, crowd = names[each["category_id"]], bool(each.get("iscrowd"))
            pictures[each["image_id"]].truth.append(Annotation(Box(*each["bbox"]), label, crowd))
    except OSError as error:
        raise SourceError(f"cannot read {index}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise SourceError(f"{index} is not a COCO annotation file: {error!r}") from None
    return list(pictures.values())


def score(
    detections: Sequence[Sequence[Detection]], truth: Sequence[Sequence[Annotation]]
) -> DetectionScore:
    """Both have an entry for each picture. Classes that are never present do not count."""
    scores: dict[str, list[float]] = defaultdict(list)
    outcomes: dict[str, list[list[int]]] = defaultdict(list)
    present: dict[str, int] = defaultdict(int)
    for found, annotations in zip(detections, truth, strict=True):
        for annotation in annotations:
            present[annotation.label] += not annotation.crowd
        ranked = sorted(found, key=lambda each: -each.score)
        for label in {each.label for each in found}:
            own = [each for each in ranked if each.label == label][:_MOST_A_CLASS]
            scores[label] += [each.score for each in own]
            outcomes[label] += _match(own, [each for each in annotations if each.label == label])
    precisions = [
        _average_precisions(scores[label], outcomes[label], count)
        for label, count in present.items()
        if count
    ]
    if not precisions:
        raise SourceError("the annotations have no objects to find")
    by_threshold = np.mean(precisions, axis=0)
    return DetectionScore(float(by_threshold.mean()), float(by_threshold[0]))


def _match(ranked: list[Detection], annotations: list[Annotation]) -> list[list[int]]:
    """Each detection's outcome at each threshold. The best choose their objects first."""
    taken: list[set[int]] = [set() for _ in OVERLAP_THRESHOLDS]
    outcomes = []
    for detection in ranked:
        overlaps = [_overlap(detection.box, each) for each in annotations]
        row = []
        for threshold, used in zip(OVERLAP_THRESHOLDS, taken, strict=True):
            near = [at for at, overlap in enumerate(overlaps) if overlap >= threshold]
            free = [
                (overlaps[at], at) for at in near if not annotations[at].crowd and at not in used
            ]
            if free:
                used.add(max(free)[1])
                row.append(_HIT)
            else:
                row.append(_IGNORED if any(annotations[at].crowd for at in near) else _MISS)
        outcomes.append(row)
    return outcomes


def _overlap(box: Box, annotation: Annotation) -> float:
    if not annotation.crowd:
        return box.iou(annotation.box)
    shared = box.overlap(annotation.box)
    return shared and shared / box.area


def _average_precisions(
    scores: list[float], outcomes: list[list[int]], present: int
) -> NDArray[np.float64]:
    order = np.argsort(-np.array(scores), kind="stable")
    averages = []
    for column in np.reshape(outcomes, (-1, len(OVERLAP_THRESHOLDS)))[order].T:
        hits = np.cumsum(column[column != _IGNORED] == _HIT)
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        best_onwards = np.maximum.accumulate(precision[::-1])[::-1]
        averages.append(best_onwards[np.searchsorted(hits / present, _RECALLS)].mean())
    return np.array(averages)
