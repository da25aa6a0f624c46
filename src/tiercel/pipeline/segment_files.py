"""Segment the frames of a source into files."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2

from tiercel.errors import SourceError
from tiercel.foreground.segmenter import ForegroundSegmenter, Segmentation
from tiercel.frames.drawing import annotate
from tiercel.frames.frame import Frame
from tiercel.outputs import new_output, unused_folder

_Write = Callable[[Frame, Segmentation], None]
_WRITES_AHEAD = 4


def segment_to_files(
    frames: Iterable[Frame],
    rate: float,
    segmenter: ForegroundSegmenter,
    out: Path,
    *,
    overwrite: bool = False,
) -> int:
    """Write an annotated video if `out` ends in .mp4, or else a folder of masks and boxes.

    If the input breaks off, what was done is kept apart from `out`. Returns the frame count.
    """
    with new_output(out, overwrite=overwrite) as draft:
        is_video = out.suffix.lower() == ".mp4"
        with _video(draft, rate) if is_video else _folder(draft) as write:
            count, failure = _segment(frames, segmenter, write)
        if failure:
            kept = unused_folder(f"{out.resolve()}-partial") / out.resolve().name
            draft.rename(kept)
            raise SourceError(f"{failure}. The results of the first {count} frames are in {kept}")
    return count


def _segment(
    frames: Iterable[Frame], segmenter: ForegroundSegmenter, write: _Write
) -> tuple[int, SourceError | None]:
    """Encoding one result overlaps the work on the next."""
    count, failure = 0, None
    with ThreadPoolExecutor(1) as writer:
        pending: deque[Future[None]] = deque()
        try:
            for frame in frames:
                pending.append(writer.submit(write, frame, segmenter.apply(frame.image)))
                count += 1
                if len(pending) > _WRITES_AHEAD:
                    pending.popleft().result()
        except SourceError as error:
            failure = error
        for each in pending:
            each.result()
    return count, failure


@contextmanager
def _video(path: Path, rate: float) -> Iterator[_Write]:
    from tiercel.frames.video_writer import VideoWriter

    def write(frame: Frame, result: Segmentation) -> None:
        caption = f"frame {frame.index}  {result.state.name.lower()}"
        video.write(annotate(frame.image, result.mask, result.boxes, caption))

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
