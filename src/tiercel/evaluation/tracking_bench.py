"""Speed and accuracy of KCF beside OpenCV's trackers, which need its contrib modules."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.evaluation.interleaving import Progress, interleaved_ms, time_each
from tiercel.evaluation.table import Table
from tiercel.evaluation.tracking_accuracy import TrackingSequence, score
from tiercel.executors.threads import set_threads
from tiercel.frames.sources import open_source
from tiercel.image import Image
from tiercel.tracking.kcf import KcfTracker

_PEERS = {"OpenCV KCF": "TrackerKCF_create", "OpenCV CSRT": "TrackerCSRT_create"}
_SIZE_CASES = (((640, 480), 100), ((3840, 2160), 100), ((3840, 2160), 600))

_Step = Callable[[Image], None]


def missing_peers() -> list[str]:
    return [name for name, factory in _PEERS.items() if not hasattr(cv2, factory)]


def accuracy(sequences: Sequence[TrackingSequence], progress: Progress) -> Table:
    """One pass from the first box. Times are means, so searching for a lost target counts."""
    set_threads(1)
    starters = {"Tiercel": _ours("default"), "Tiercel, published": _ours("published")}
    starters |= {name: _peer(_PEERS[name]) for name in _PEERS if name not in missing_peers()}
    figures = []
    for sequence in progress(sequences, "tracking"):
        boxes = [[Box(*sequence.truth[0].tolist())] for _ in starters]
        with open_source(str(sequence.source)) as source:
            frames = [frame.image for frame in source]
        steps = [start(frames[0], own) for start, own in zip(starters.values(), boxes, strict=True)]
        times = np.mean([time_each(steps, frame) for frame in frames[1:]], axis=0)
        scores = [score(own, sequence.truth) for own in boxes]
        figures.append(
            [(s.auc, s.precision_at_20, ms) for s, ms in zip(scores, times, strict=True)]
        )
    means = np.mean(figures, axis=0).tolist()
    columns = ("tracker", "success AUC", "precision at 20 px", "ms a frame", "x Tiercel's time")
    table = Table(f"Tracking, one thread: mean over {len(sequences)} sequences", columns)
    for name, row in zip(starters, means, strict=True):
        table.rows.append((name, *row, row[2] / means[0][2]))
    return table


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


def _ours(preset: str) -> Callable[[Image, list[Box]], _Step]:
    def start(first: Image, boxes: list[Box]) -> _Step:
        tracker = KcfTracker(executor="cpu", preset=preset)
        tracker.warm_up()
        tracker.start(first, boxes[0])
        return lambda frame: boxes.append(tracker.update(frame).box)

    return start


def _peer(factory: str) -> Callable[[Image, list[Box]], _Step]:
    def start(first: Image, boxes: list[Box]) -> _Step:
        tracker: Any = getattr(cv2, factory)()
        tracker.init(_in_colour(first), tuple(map(round, boxes[0])))

        def step(frame: Image) -> None:
            found, box = tracker.update(_in_colour(frame))
            boxes.append(Box(*box) if found else boxes[-1])

        return step

    return start


def _in_colour(frame: Image) -> Image:
    """OpenCV's KCF crashes on grey frames."""
    return (
        frame if frame.ndim == 3 else np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR), np.uint8)
    )
