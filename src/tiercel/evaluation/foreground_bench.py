"""Speed and accuracy of the foreground algorithms beside OpenCV's MOG2."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from tiercel.evaluation.clips import tiled
from tiercel.evaluation.foreground_accuracy import LabelledSequence, f_measure
from tiercel.evaluation.interleaving import Progress, interleaved_ms
from tiercel.evaluation.table import Table
from tiercel.executors.threads import set_threads
from tiercel.foreground.mixture import GaussianMixture
from tiercel.foreground.segmenter import ForegroundSegmenter
from tiercel.frames.sources import open_source
from tiercel.image import Image

FULL_HD = (1920, 1080)
SIZES = ((320, 240), (640, 480), FULL_HD, (3840, 2160))
_SIZE_SWEEP_FRAMES = 45

Clips = Mapping[str, Sequence[Image]]


def accuracy(sequences: Sequence[LabelledSequence], progress: Progress) -> Table:
    columns = ("sequence", "equal at 32 bits %", "at 16 bits %", "MOG2 F", "segmenter F")
    figures = []
    for sequence in progress(sequences, "accuracy"):
        with open_source(str(sequence.frames[0].parent)) as source:
            equal = agreement(frame.image for frame in source)
        peer = f_measure(sequence, _mog2())
        figures.append((*(100 * share for share in equal), peer, f_measure(sequence, _segmenter())))
    table = Table("Masks equal to MOG2's, and F-measure", columns)
    table.rows.extend((each.name, *row) for each, row in zip(sequences, figures, strict=True))
    table.rows.append(("mean", *map(float, np.mean(figures, axis=0))))
    return table


def agreement(frames: Iterable[Image]) -> tuple[float, float]:
    """The share of mask values that equal MOG2's, at 32 bits and at 16."""
    peer, models = _mog2(), (GaussianMixture(precision=32), GaussianMixture(precision=16))
    shares = []
    for frame in frames:
        expected = peer(frame)
        shares.append([np.mean(model.apply(frame) == expected) for model in models])
    full, half = np.mean(shares, axis=0)
    return float(full), float(half)


def speed(clips: Clips, progress: Progress) -> Table:
    columns = ("clip", "size", "MOG2 ms", "32 bits x", "16 bits x", "segmenter x")
    table = Table("One thread, shadows on: times faster than MOG2", columns)
    set_threads(1)
    for name, size in progress(list(itertools.product(clips, (SIZES[0], FULL_HD))), "speed"):
        contenders = [_mog2(), _mixture(32), _mixture(16), _segmenter()]
        peer, *ours = interleaved_ms(contenders, tiled(clips[name], size))
        table.rows.append((name, _label(size), peer, *(peer / each for each in ours)))
    return table


def sizes(clips: Clips, progress: Progress, sweep: Sequence[tuple[int, int]] = SIZES) -> Table:
    name, clip = next(iter(clips.items()))
    columns = ("size", "input", "threads", "background", "MOG2 ms", "32 bits x", "16 bits x")
    table = Table(f"Every size and mode, on {name}: times faster than MOG2", columns)
    cases = list(itertools.product(sweep, (False, True), (1, 2), (False, True)))
    for size, grey, threads, background in progress(cases, "sizes"):
        set_threads(threads)
        contenders = [_mog2(background), _mixture(32, background), _mixture(16, background)]
        frames = tiled(clip[-_SIZE_SWEEP_FRAMES:], size, grey=grey)
        peer, *ours = interleaved_ms(contenders, frames)
        mode = ("grey" if grey else "colour", str(threads), "on" if background else "off")
        table.rows.append((_label(size), *mode, peer, *(peer / each for each in ours)))
    return table


def _mog2(background: bool = False) -> Callable[[Image], Image]:
    model: Any = cv2.createBackgroundSubtractorMOG2()
    return _with_background(model.apply, model.getBackgroundImage) if background else model.apply


def _mixture(precision: int, background: bool = False) -> Callable[[Image], Image]:
    model = GaussianMixture(executor="cpu", precision=precision)
    return _with_background(model.apply, model.background) if background else model.apply


def _segmenter() -> Callable[[Image], Image]:
    segmenter = ForegroundSegmenter(executor="cpu")
    return lambda frame: segmenter.apply(frame).mask


def _with_background(
    apply: Callable[[Image], Image], background: Callable[[], Image]
) -> Callable[[Image], Image]:
    return lambda frame: (apply(frame), background())[0]


def _label(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"
