"""`tiercel segment`: foreground segmentation without ROS."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tiercel.cli.options import Duration, Input, Overwrite, Threads, Topic, with_settings
from tiercel.errors import OutputError
from tiercel.foreground.settings import SegmenterSettings
from tiercel.settings import user_path

_OTHER_MEDIA = (".avi", ".gif", ".jpeg", ".jpg", ".mkv", ".mov", ".png", ".webm")


@with_settings(SegmenterSettings)
def segment(
    source: Input,
    out: Annotated[
        Path, typer.Option(help="A new folder for masks and boxes, or an annotated .mp4.")
    ],
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Find what moves in front of a fixed camera. Ctrl-C ends a live input."""
    from tiercel.cli import console
    from tiercel.cli.playback import playback
    from tiercel.executors.threads import set_threads
    from tiercel.foreground.segmenter import ForegroundSegmenter
    from tiercel.frames.sources import open_source
    from tiercel.outputs import refuse_shared_paths
    from tiercel.pipeline.segment_files import segment_to_files

    if out.suffix.lower() in _OTHER_MEDIA:
        raise OutputError(f"--out must be a folder or end in .mp4, not {out}")
    refuse_shared_paths([out], [user_path(source)])
    set_threads(threads)
    segmenter = ForegroundSegmenter(**settings)
    with (
        open_source(source, topic=topic, on_skip=console.warn) as opened,
        playback(opened, duration, "segmenting", segmenter.executor, out) as frames,
    ):
        segment_to_files(frames, opened.rate, segmenter, out, overwrite=overwrite)
