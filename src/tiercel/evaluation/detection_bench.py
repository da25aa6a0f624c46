"""Speed and accuracy of the detector beside its makers' processing and OpenCV's DNN module."""

import itertools
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tiercel.detection.detector import Detector
from tiercel.detection.result import Detection
from tiercel.evaluation.detection_accuracy import AnnotatedPicture, score
from tiercel.evaluation.detection_recipes import LAYOUTS, Array, PlainYolo
from tiercel.evaluation.interleaving import Progress, interleaved_ms
from tiercel.evaluation.table import Table
from tiercel.executors.threads import set_threads
from tiercel.image import Image
from tiercel.models.sessions import open_session
from tiercel.realtime.clock import StageClock

# Average precision needs the unsure detections too. These are YOLOX's own values for it.
SCORING = {"min_score": 0.01, "max_overlap": 0.65, "max_detections": 300}
_OPENCV_TRIAL = """
import sys, cv2, numpy
network = cv2.dnn.readNetFromONNX(sys.argv[1])
network.setInput(numpy.zeros([int(side) for side in sys.argv[2:]], "float32"))
sys.exit(network.forward().ndim != 3)
"""

_Detect = Callable[[Image], list[Detection]]


def accuracy(
    model: Path | str, pictures: Sequence[AnnotatedPicture], progress: Progress, **changes: Any
) -> Table:
    """COCO's mean average precision. `changes` are detector settings, such as `labels`."""
    detector = Detector(model, **{**changes, **SCORING})
    contenders = {"Tiercel": detector.detect, **peers(detector, with_opencv=False)}
    found = []
    for picture in progress(pictures, "detecting"):
        frame = picture.read()
        found.append([detect(frame) for detect in contenders.values()])
    truth = [picture.truth for picture in pictures]
    title = f"Detection with {detector.path.name} on {len(pictures)} pictures"
    table = Table(title, ("processing", "mAP", "mAP at 0.5"))
    for at, name in enumerate(contenders):
        table.rows.append((name, *score([each[at] for each in found], truth)))
    return table


def speed(model: Path | str, frames: Sequence[Image], length: int, **changes: Any) -> Table:
    """Medians over `length` frames, for which `frames` are repeated."""
    set_threads(1)
    detector = Detector(model, **changes)
    detector.warm_up()
    clocks: list[StageClock] = []

    def ours(frame: Image) -> list[Detection]:
        clocks.append(StageClock())
        return detector.detect(frame, clocks[-1])

    contenders = {"Tiercel": ours, **peers(detector, with_opencv=True)}
    shown = itertools.islice(itertools.cycle(frames), length)
    times = interleaved_ms(list(contenders.values()), shown)
    rows = list(zip(contenders, times, strict=True))
    rows[1:1] = [
        (f"  {stage}", statistics.median(clock.stages_ms[stage] for clock in clocks))
        for stage in clocks[0].stages_ms
    ]
    title = f"Detection with {detector.path.name}, one thread"
    columns = ("processing", "ms a frame", "x Tiercel's time")
    return Table(title, columns, [(name, ms, ms / times[0]) for name, ms in rows])


def peers(detector: Detector, with_opencv: bool) -> dict[str, _Detect]:
    """There are none unless the model is a YOLO in the form that its makers export."""
    if detector.layout not in LAYOUTS:
        return {}
    session = open_session(detector.path)
    width, height = detector.input_size
    blank = np.zeros((height, width, 3), np.uint8)
    ((name, batch), *_) = detector.network_input(blank).items()
    if batch.shape != (1, 3, height, width) or batch.dtype != np.float32:
        return {}
    if session.run(None, {name: batch})[0].ndim != 3:
        return {}
    runs: dict[str, Callable[[Array], Array]] = {
        "The makers', ONNX Runtime": lambda batch: session.run(None, {name: batch})[0]
    }
    if with_opencv and _opencv_runs(detector.path, batch.shape):
        runs["The makers', OpenCV DNN"] = _opencv_network(detector.path)
    facts = detector.layout, detector.input_size, detector.labels, detector.settings
    return {title: PlainYolo(run, *facts).detect for title, run in runs.items()}


def _opencv_runs(model: Path, shape: tuple[int, ...]) -> bool:
    """Tried in another process, because OpenCV may crash on an operator that it lacks."""
    command = [sys.executable, "-c", _OPENCV_TRIAL, str(model), *map(str, shape)]
    return not subprocess.run(command, capture_output=True, check=False).returncode


def _opencv_network(model: Path) -> Callable[[Array], Array]:
    network = cv2.dnn.readNetFromONNX(str(model))

    def run(batch: Array) -> Array:
        network.setInput(batch)
        return np.asarray(network.forward())

    return run
