"""The YOLOs' processing as their makers describe it, in plain NumPy, to compare ours with.

It shares no code with the detector, so that a mistake in one shows against the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.detection.result import Detection
from tiercel.detection.settings import DetectorSettings
from tiercel.image import Image

LAYOUTS = ("yolox", "yolov5", "yolov8", "end_to_end")

Array = NDArray[Any]


@dataclass(frozen=True)
class PlainYolo:
    """For stock float32 exports. `run` takes a batch of one picture to the first output."""

    run: Callable[[Array], Array]
    layout: str
    size: tuple[int, int]
    labels: Sequence[str]
    settings: DetectorSettings

    def detect(self, frame: Image) -> list[Detection]:
        height, width = frame.shape[:2]
        ratio = min(self.size[0] / width, self.size[1] / height)
        batch, corner = self._letterboxed(frame, ratio)
        corners, scores, classes = self._decoded(self.run(batch)[0])
        (kept,) = np.nonzero(scores > self.settings.min_score)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        if self.layout != "end_to_end":
            kept = _suppressed(kept, corners, classes, self.settings.max_overlap)
        found = []
        for at in kept[: self.settings.max_detections]:
            ends = (corners[at].reshape(2, 2) - corner) / ratio
            if self.layout != "yolox":  # Megvii's evaluator does not clip
                ends = ends.clip(0, (width, height))
            box = Box(*ends[0].tolist(), *(ends[1] - ends[0]).tolist())
            label = self.labels[classes[at]] if self.labels else str(classes[at])
            found.append(Detection(box, label, float(scores[at])))
        return found

    def _letterboxed(self, frame: Image, ratio: float) -> tuple[Array, tuple[int, int]]:
        whole: Callable[[float], int] = int if self.layout == "yolox" else round
        width, height = whole(frame.shape[1] * ratio), whole(frame.shape[0] * ratio)
        left, top = (self.size[0] - width) // 2, (self.size[1] - height) // 2
        if self.layout == "yolox":
            left = top = 0
        canvas = np.full((self.size[1], self.size[0], 3), 114, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(frame, (width, height))
        planes = canvas.transpose(2, 0, 1)
        if self.layout == "yolox":
            return np.ascontiguousarray(planes[None], np.float32), (left, top)
        return np.ascontiguousarray(planes[None, ::-1], np.float32) / 255, (left, top)

    def _decoded(self, table: Array) -> tuple[Array, Array, Array]:
        if self.layout == "end_to_end":
            return table[:, :4], table[:, 4], table[:, 5].astype(int)
        rows = table.T if self.layout == "yolov8" else table
        scores = rows[:, 4:] if self.layout == "yolov8" else rows[:, 4:5] * rows[:, 5:]
        centres, sides = rows[:, :2], rows[:, 2:4]
        if self.layout == "yolox" and centres.max() < max(self.size) / 2:  # not yet decoded
            places, strides = [], []
            for stride in (8, 16, 32):
                y, x = np.indices((self.size[1] // stride, self.size[0] // stride))
                places.append(np.column_stack([x.ravel(), y.ravel()]))
                strides.append(np.full((x.size, 1), stride))
            centres = (centres + np.vstack(places)) * np.vstack(strides)
            sides = np.exp(sides) * np.vstack(strides)
        classes = scores.argmax(axis=1)
        corners = np.hstack([centres - sides / 2, centres + sides / 2])
        return corners, scores[np.arange(len(scores)), classes], classes


def _suppressed(ranked: Array, corners: Array, classes: Array, max_overlap: float) -> Array:
    areas = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
    kept = []
    while len(ranked):
        best, ranked = ranked[0], ranked[1:]
        kept.append(best)
        starts = np.maximum(corners[ranked, :2], corners[best, :2])
        ends = np.minimum(corners[ranked, 2:], corners[best, 2:])
        shared = (ends - starts).clip(0).prod(axis=1)
        repeats = shared > max_overlap * (areas[ranked] + areas[best] - shared)
        ranked = ranked[~(repeats & (classes[ranked] == classes[best]))]
    return np.array(kept, int)
