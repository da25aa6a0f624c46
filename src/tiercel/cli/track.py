"""`tiercel track`: one target without ROS."""

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from tiercel.box import Box
from tiercel.cli.options import Duration, Input, Overwrite, Threads, Topic, with_settings
from tiercel.errors import BoxError, OutputError
from tiercel.pipeline.tracker_choice import TrackerChoice, chosen_tracker
from tiercel.realtime.signals import interrupt, stop_requests
from tiercel.settings import user_path
from tiercel.tracking.settings import KcfSettings, SiamRpnSettings


@with_settings(TrackerChoice, KcfSettings, SiamRpnSettings)
def track(
    source: Input,
    out: Annotated[Path, typer.Option(help="A new text file: x,y,width,height for each frame.")],
    box: Annotated[
        str, typer.Option(help="The target in the first frame: X,Y,W,H, or a box file.")
    ] = "",
    video: Annotated[Path | None, typer.Option(help="Also write an annotated .mp4.")] = None,
    truth: Annotated[
        Path | None,
        typer.Option(help="A box file to score against. Its first box is the default --box."),
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf of the scores. Default: OUT as .png.")
    ] = None,
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Follow one target. Ctrl-C ends a live input."""
    from tiercel.cli import console
    from tiercel.cli.playback import playback
    from tiercel.executors.threads import set_threads
    from tiercel.frames.box_files import read_boxes
    from tiercel.frames.sources import open_source
    from tiercel.outputs import new_output, refuse_shared_paths
    from tiercel.pipeline.track_files import track_to_files

    first, expected = _first_box(box, truth), read_boxes(truth) if truth else None
    if plots and not truth:
        raise BoxError("--plots needs --truth")
    plots = plots or (out.parent / f"{out.stem}.png" if truth else None)
    _check_suffixes(video, plots)
    if (
        plots
        and plots.suffix.lower() == ".png"
        and plots.resolve().parent == user_path(source).resolve()
    ):
        raise OutputError(f"{plots} would become a frame of the input: put --plots elsewhere")
    read = [user_path(each) for each in (source, box, truth, settings["model"]) if each]
    refuse_shared_paths([out, video, plots], read)
    set_threads(threads)
    tracker = chosen_tracker(settings)
    with (
        stop_requests(interrupt),
        new_output(plots, overwrite=overwrite) if plots else contextlib.nullcontext() as draft,
        open_source(source, topic=topic, on_skip=console.warn) as opened,
    ):
        with playback(opened, duration, "tracking", tracker.executor, out) as frames:
            tracks = track_to_files(opened, frames, tracker, first, out, video, overwrite=overwrite)
        states = Counter(each.state.value for each in tracks)
        console.say(", ".join(f"{count} {state}" for state, count in states.items()))
        if expected is not None and draft:
            from tiercel.evaluation.tracking_accuracy import score
            from tiercel.evaluation.tracking_plots import save_plots

            if len(expected) < len(tracks) or (len(expected) > len(tracks) and not duration):
                raise BoxError(
                    f"{truth} has {len(expected)} boxes for {len(tracks)} frames, so {out} is not "
                    "scored: it needs one line for each frame"
                )
            result = score([each.box for each in tracks], expected[: len(tracks)])
            save_plots(result, draft)
            figures = f"{result.auc:.3f}, precision at 20 px {result.precision_at_20:.3f}"
            console.say(f"success AUC {figures}: {plots}")


def _first_box(text: str, truth: Path | None) -> Box:
    from tiercel.frames.box_files import parse_box, read_boxes

    if text and not os.path.isfile(text) and not text.lower().endswith((".txt", ".csv")):  # noqa: PTH113
        return parse_box(text)
    file = Path(text) if text else truth
    if file is None:
        raise BoxError("give the target with --box X,Y,W,H, or with --truth")
    return Box(*read_boxes(file)[0].tolist())


def _check_suffixes(video: Path | None, plots: Path | None) -> None:
    if video and video.suffix.lower() != ".mp4":
        raise OutputError(f"--video must end in .mp4, not {video}")
    if plots and plots.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OutputError(f"--plots must end in .png, .svg or .pdf, not {plots}")
