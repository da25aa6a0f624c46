"""`tiercel segment`: foreground segmentation without ROS."""

import itertools
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tiercel.cli.options import INPUT_HELP, Overwrite, Topic, with_settings
from tiercel.foreground.settings import SegmenterSettings
from tiercel.realtime.signals import stop_requests


@with_settings(SegmenterSettings)
def segment(
    source: Annotated[str, typer.Argument(metavar="INPUT", help=INPUT_HELP)],
    out: Annotated[
        Path, typer.Option(help="A new folder for masks and boxes, or an annotated .mp4.")
    ],
    topic: Topic = "",
    duration: Annotated[float, typer.Option(min=0, help="Stop after this many seconds.")] = 0,
    threads: Annotated[int, typer.Option(help="Threads for heavy steps; 0 is automatic.")] = 0,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Find what moves in front of a fixed camera. Ctrl-C ends a live input."""
    from tiercel.cli import console
    from tiercel.executors.threads import set_threads
    from tiercel.foreground.segmenter import ForegroundSegmenter
    from tiercel.frames.sources import open_source
    from tiercel.pipeline.segment_files import segment_to_files

    set_threads(threads)
    segmenter = ForegroundSegmenter(**settings)
    with open_source(source, topic=topic, on_skip=console.warn) as frames:

        def interrupt() -> None:
            if not frames.live:
                raise KeyboardInterrupt  # nothing is left of an unfinished output
            frames.close()

        started = time.monotonic()
        wanted = itertools.takewhile(lambda frame: not duration or frame.time < duration, frames)
        with stop_requests(interrupt):
            tracked = console.track(wanted, "segmenting", frames.length)
            count = segment_to_files(tracked, frames.rate, segmenter, out, overwrite=overwrite)
    seconds = time.monotonic() - started
    missing = {"unreadable": frames.skipped, "dropped": frames.dropped}
    notes = "".join(f", {number} {fate}" for fate, number in missing.items() if number)
    console.say(f"{count} frames in {seconds:.1f} s on {segmenter.executor}{notes}: {out}")
