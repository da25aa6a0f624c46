"""Speed and accuracy of our trackers beside OpenCV's, most of which need its contrib modules."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.errors import SourceError, TiercelError
from tiercel.evaluation.interleaving import Progress, interleaved_ms, time_each
from tiercel.evaluation.table import Table
from tiercel.evaluation.timings import Timings
from tiercel.evaluation.tracking_accuracy import TrackingSequence, score
from tiercel.executors.threads import set_threads
from tiercel.frames.sources import open_source
from tiercel.image import Image
from tiercel.realtime.statistics import Summary
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.kcf import KcfTracker
from tiercel.tracking.siamrpn import SiamRpnTracker

_PEERS = {"OpenCV KCF": "TrackerKCF_create", "OpenCV CSRT": "TrackerCSRT_create"}
_NANO_FILES = "nanotrack_backbone_sim.onnx", "nanotrack_head_sim.onnx"
_BLOCK = 25  # frames
_SIZE_CASES = (((640, 480), 100), ((3840, 2160), 100), ((3840, 2160), 600))

_Step = Callable[[Image], None]
Starter = Callable[[Image, list[Box]], _Step]


def missing_peers() -> list[str]:
    return [name for name, factory in _PEERS.items() if not hasattr(cv2, factory)]


def accuracy(
    sequences: Sequence[TrackingSequence],
    progress: Progress,
    *,
    nano: Path | None = None,
    dpu: bool = False,
) -> Table:
    """One pass from the first box. Times are means, so searching for a lost target counts.

    Trackers take turns in blocks of frames: with turns of one frame, the slow ones would empty the
    caches of the quick ones. `nano` is a folder with NanoTrack's two networks. `dpu` adds the slow
    integer reference.
    """
    set_threads(1)
    starters = contenders(nano, dpu)
    figures, all_times = [], []
    for sequence in progress(sequences, "tracking"):
        boxes = [[Box(*sequence.truth[0].tolist())] for _ in starters]
        with open_source(str(sequence.source)) as source:
            frames = [frame.image for frame in source]
        steps = [start(frames[0], own) for start, own in zip(starters.values(), boxes, strict=True)]
        times = _times_in_blocks(steps, frames[1:])
        all_times += times
        scores = [score(own, sequence.truth) for own in boxes]
        figures.append(
            [
                (s.auc, s.precision_at_20, ms)
                for s, ms in zip(scores, np.mean(times, 0), strict=True)
            ]
        )
    means = np.mean(figures, axis=0).tolist()
    columns = "success AUC", "precision at 20 px", "ms a frame", "x our KCF's time", "p99 / median"
    table = Table(
        f"Tracking, one thread: mean over {len(sequences)} sequences", ("tracker", *columns)
    )
    for name, row, each in zip(starters, means, np.transpose(all_times).tolist(), strict=True):
        own, table.timings[name] = Summary.of(each), Timings.of(each)
        table.rows.append((name, *row, row[2] / means[0][2], own.p99 / own.median))
    return table


def _times_in_blocks(steps: Sequence[_Step], frames: Sequence[Image]) -> list[tuple[float, ...]]:
    """For each frame, each step's milliseconds."""
    times: list[tuple[float, ...]] = []
    for first in range(0, len(frames), _BLOCK):
        block = frames[first : first + _BLOCK]
        turns = [[time_each([step], frame)[0] for frame in block] for step in steps]
        times += zip(*turns, strict=True)
    return times


def contenders(nano: Path | None, dpu: bool) -> dict[str, Starter]:
    siamrpn = partial(SiamRpnTracker, executor="cpu")
    # With no least confidence, the filter that checks the network has no say at all.
    alone = partial(siamrpn, fusion=False, min_confidence=0)
    ours: dict[str, Callable[[], BaseTracker]] = {
        "Tiercel KCF": partial(KcfTracker, executor="cpu"),
        "Tiercel KCF, published": partial(KcfTracker, executor="cpu", preset="published"),
        "Tiercel SiamRPN++": siamrpn,
        "Tiercel SiamRPN++, float": partial(siamrpn, arithmetic="float"),
        "Tiercel SiamRPN++, network alone": alone,
    }
    if dpu:
        ours["Tiercel SiamRPN++, DPU reference"] = partial(siamrpn, arithmetic="dpu")
    peers = {name: getattr(cv2, _PEERS[name]) for name in _PEERS if name not in missing_peers()}
    if nano:
        peers["OpenCV Nano"] = partial(_nano, nano)
    return {name: partial(_start_ours, make) for name, make in ours.items()} | {
        name: partial(_start_peer, make) for name, make in peers.items()
    }


def sizes(length: int) -> Table:
    set_threads(1)
    steps: list[_Step] = []
    for size, side in _SIZE_CASES:
        frames, (box,) = swaying_targets(size, side, count=1, length=8)
        tracker = KcfTracker(executor="cpu")
        tracker.start(frames[0], box)
        steps.append(_cycling(tracker, frames))
    times = interleaved_ms(steps, [np.empty(0, np.uint8)] * length)
    table = Table("KCF by size, one thread", ("frame", "target px", "ms a frame", "x the first"))
    for ((width, height), side), ms in zip(_SIZE_CASES, times, strict=True):
        table.rows.append((f"{width}x{height}", side, ms, ms / times[0]))
    return table


def swaying_targets(
    size: tuple[int, int], side: int, count: int, length: int
) -> tuple[list[Image], list[Box]]:
    """Textured squares on a grid, each going once round a small circle, and their first boxes."""
    rng = np.random.default_rng(0)
    looks = [_texture(rng, (16, 16), (side, side)) for _ in range(count)]
    ground = _texture(rng, (size[0] // 32, size[1] // 32), size) // 2
    columns = int(np.ceil(np.sqrt(count)))
    places = [
        ((at % columns + 0.5) * size[0] / columns, (at // columns + 0.5) * size[1] / columns)
        for at in range(count)
    ]
    frames, boxes = [], []
    for angle in np.linspace(0, 2 * np.pi, length, endpoint=False):
        frames.append(np.array(ground, np.uint8))
        radius = length * side / 200  # 3% of the target's side in each frame
        for (x, y), look in zip(places, looks, strict=True):
            left = round(x - side / 2 + radius * np.cos(angle))
            top = round(y - side / 2 + radius * np.sin(angle))
            frames[-1][top : top + side, left : left + side] = look
            boxes.append(Box(left, top, side, side))
    return frames, boxes[:count]


def _texture(rng: np.random.Generator, cells: tuple[int, int], size: tuple[int, int]) -> Image:
    coarse = rng.integers(0, 256, (cells[1], cells[0], 3), dtype=np.uint8)
    return np.asarray(cv2.resize(coarse, size), np.uint8)


def _cycling(tracker: KcfTracker, frames: list[Image]) -> _Step:
    def step(_: Image) -> None:
        frames.append(frames.pop(0))
        tracker.update(frames[0])

    return step


def _start_ours(make: Callable[[], BaseTracker], first: Image, boxes: list[Box]) -> _Step:
    tracker = make()
    tracker.warm_up()
    tracker.start(first, boxes[0])
    return lambda frame: boxes.append(tracker.update(frame).box)


def _start_peer(make: Callable[[], Any], first: Image, boxes: list[Box]) -> _Step:
    tracker = make()
    tracker.init(_in_colour(first), tuple(map(round, boxes[0])))

    def step(frame: Image) -> None:
        found, box = tracker.update(_in_colour(frame))
        boxes.append(Box(*box) if found else boxes[-1])

    return step


def _nano(folder: Path) -> Any:
    if not hasattr(cv2, "TrackerNano"):
        raise TiercelError(f"TrackerNano needs OpenCV 4.7 or later, not {cv2.__version__}")
    paths = [folder / name for name in _NANO_FILES]
    if not all(path.is_file() for path in paths):
        raise SourceError(f"{folder} must hold {' and '.join(_NANO_FILES)}")
    parameters = cv2.TrackerNano.Params()
    parameters.backbone, parameters.neckhead = map(str, paths)
    try:
        return cv2.TrackerNano.create(parameters)
    except cv2.error:
        raise SourceError(f"OpenCV cannot load NanoTrack's networks from {folder}") from None


def _in_colour(frame: Image) -> Image:
    """OpenCV's KCF crashes on grey frames."""
    return (
        frame if frame.ndim == 3 else np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR), np.uint8)
    )
