"""Segment the frames of a source into files."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2

from tiercel.foreground.segmenter import ForegroundSegmenter, Segmentation
from tiercel.frames.drawing import annotate
from tiercel.frames.frame import Frame
from tiercel.outputs import output_of_stream

_Write = Callable[[Frame, Segmentation], None]
_WRITES_AHEAD = 4


def segment_to_files(
    frames: Iterable[Frame],
    rate: float,
    segmenter: ForegroundSegmenter,
    out: Path,
    *,
    overwrite: bool = False,
) -> None:
    """Write an annotated video if `out` ends in .mp4, or else a folder of masks and boxes."""
    with (
        output_of_stream(out, overwrite=overwrite) as draft,
        _video(draft, rate) if out.suffix.lower() == ".mp4" else _folder(draft) as write,
        ThreadPoolExecutor(1) as writer,  # encoding one result overlaps the work on the next
    ):
        pending: deque[Future[None]] = deque()
        for frame in frames:
            pending.append(writer.submit(write, frame, segmenter.apply(frame.image)))
            if len(pending) > _WRITES_AHEAD:
                pending.popleft().result()
        for each in pending:
            each.result()


@contextmanager
def _video(path: Path, rate: float) -> Iterator[_Write]:
    from tiercel.frames.video_writer import VideoWriter

    def write(frame: Frame, result: Segmentation) -> None:
        caption = f"frame {frame.index}  {result.state.name.lower()}"
        video.write(annotate(frame.image, caption, mask=result.mask, boxes=result.boxes))

    with VideoWriter(path, rate) as video:
        yield write


@contextmanager
def _folder(path: Path) -> Iterator[_Write]:
    def write(frame: Frame, result: Segmentation) -> None:
        name = f"{frame.name}.png"
        (path / name).write_bytes(cv2.imencode(".png", result.mask)[1].data)
        record = {
            "frame": frame.index,
            "time": round(frame.time, 6),
            "mask": name,
            "state": result.state.name.lower(),
            "reason": result.reason,
            "boxes": result.boxes,
        }
        print(json.dumps(record), file=records)

    path.mkdir()
    with (path / "boxes.jsonl").open("w") as records:
        yield write
