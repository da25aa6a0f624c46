"""Track one target through the frames of a source, into files."""

import math
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from tiercel.box import Box
from tiercel.errors import BoxError, FrameError, SourceError
from tiercel.frames.drawing import Mark, annotate
from tiercel.frames.sources import Frame, FrameSource
from tiercel.frames.video_writer import VideoWriter
from tiercel.outputs import output_of_stream
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.track import Track, TrackState

_TRAIL = 30
_UNREAD = Track(Box(*[math.nan] * 4), 0.0, TrackState.LOST)


def track_to_files(
    source: FrameSource,
    frames: Iterable[Frame],
    tracker: BaseTracker,
    box: Box,
    out: Path,
    video_path: Path | None = None,
    *,
    overwrite: bool = False,
) -> list[Track]:
    """Track `frames` of `source`. Line N of `out` is frame N's box, or NaN if it was not read."""
    tracks: list[Track] = []
    trail: deque[tuple[float, float]] = deque(maxlen=_TRAIL)
    with ExitStack() as stack:
        lines = stack.enter_context(
            stack.enter_context(output_of_stream(out, overwrite=overwrite)).open("w")
        )
        video = None
        if video_path:
            draft = stack.enter_context(output_of_stream(video_path, overwrite=overwrite))
            video = stack.enter_context(VideoWriter(draft, source.rate))
        for frame in frames:
            if tracks:
                track = _update(tracker, frame)
            elif frame.index and not source.live:
                raise BoxError("the box belongs to the first frame, and that could not be read")
            else:
                tracker.start(frame.image, box)
                track = Track(box, 1.0, TrackState.TRACKING)
            new = [_UNREAD] * (frame.index - len(tracks)) + [track]
            tracks += new
            lines.writelines(f"{each.box.as_text()}\n" for each in new)
            if video:
                trail.append(track.box.center)
                mark = Mark(1, track.box, "", track.state is TrackState.TRACKING, trail)
                caption = f"frame {frame.index}  {track.state.value}  {track.confidence:.2f}"
                video.write(annotate(frame.image, caption, marks=[mark]))
        # Frames that were skipped at the very end have their lines too.
        read = len(tracks) - tracks.count(_UNREAD)
        last = [] if source.live else [_UNREAD] * (read + source.skipped - len(tracks))
        if len(tracks) + len(last) == source.length:
            tracks += last
            lines.writelines(f"{each.box.as_text()}\n" for each in last)
    return tracks


def _update(tracker: BaseTracker, frame: Frame) -> Track:
    try:
        return tracker.update(frame.image)
    except FrameError as error:
        raise SourceError(f"frame {frame.name}: {error}") from None
