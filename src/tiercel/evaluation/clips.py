"""Footage for benchmarks and the demo: real sequences if there are any, or the rendered scene."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from tiercel.evaluation.foreground_accuracy import LabelledSequence
from tiercel.evaluation.scene import RenderedScene
from tiercel.frames.sources import open_source
from tiercel.image import Image


def load_clips(sequences: Iterable[LabelledSequence], length: int) -> dict[str, list[Image]]:
    """The first frames of each sequence; with none, the rendered scene while its camera rests."""
    clips = {}
    for sequence in sequences:
        with open_source(str(sequence.frames[0].parent)) as source:
            clips[sequence.name] = [frame.image for frame in itertools.islice(source, length)]
    if not clips:
        scene = RenderedScene(320, 240)
        clips["rendered"] = [scene.render(at).image for at in range(min(length, scene.moves_from))]
    return clips


def tiled(clip: Iterable[Image], size: tuple[int, int], *, grey: bool = False) -> Iterator[Image]:
    """Repeat each frame to fill `size`. Unlike scaling, this keeps the footage as busy as it is."""
    width, height = size
    for frame in clip:
        tile = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if grey else frame
        repeats = (-(-height // tile.shape[0]), -(-width // tile.shape[1]), 1)[: tile.ndim]
        yield np.ascontiguousarray(np.tile(tile, repeats)[:height, :width], np.uint8)


def write_video(frames: Iterable[Image], path: Path, rate: float) -> None:
    from tiercel.frames.video_writer import VideoWriter

    with VideoWriter(path, rate) as video:
        for frame in frames:
            video.write(frame)
