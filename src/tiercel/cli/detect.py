"""`tiercel detect`: many inputs share one detector, without ROS."""

import contextlib
import time
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiercel.cli.options import INPUT_HELP, Duration, Overwrite, Threads, Topic, with_settings
from tiercel.detection.settings import DetectorSettings
from tiercel.errors import DeviceError, OutputError, SettingError, SourceError
from tiercel.pipeline.cameras.settings import LONGEST_DEADLINE, ChannelSettings, SchedulerSettings
from tiercel.realtime.signals import interrupt, stop_requests
from tiercel.settings import user_path

if TYPE_CHECKING:
    from tiercel.pipeline.cameras.channel import SchedulerStatus
    from tiercel.pipeline.cameras.result_lines import ResultLines
    from tiercel.pipeline.cameras.scheduler import Scheduler

_TICK_SECONDS = 0.05


@with_settings(SchedulerSettings, DetectorSettings)
def detect(
    sources: Annotated[list[str], typer.Argument(metavar="INPUT...", help=INPUT_HELP)],
    out: Annotated[Path, typer.Option(help="A new .jsonl file: a line for each served frame.")],
    rate: Annotated[float, typer.Option(help="Most results a second for each input.")] = 0,
    loop: Annotated[bool, typer.Option("--loop", help="Play files again at their end.")] = False,
    every_frame: Annotated[
        bool, typer.Option("--every-frame", help="Serve each frame of a file, with no deadline.")
    ] = False,
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Detect objects in cameras, or in files played at their own rate, until Ctrl-C."""
    from tiercel.cli import console
    from tiercel.executors.threads import set_threads
    from tiercel.frames.sources import find_input
    from tiercel.outputs import new_output, refuse_shared_paths
    from tiercel.pipeline.cameras.capacity import AdmissionError
    from tiercel.pipeline.cameras.links import local_links
    from tiercel.pipeline.cameras.result_lines import ResultLines
    from tiercel.pipeline.cameras.scheduler import Scheduler
    from tiercel.pipeline.notices import Notices
    from tiercel.realtime.process import freeze_garbage

    sharing, detecting = SchedulerSettings.pick(settings), DetectorSettings.pick(settings)
    if every_frame and rate:
        raise SettingError("--every-frame serves every frame, so it takes no --rate")
    if every_frame:
        sharing = sharing.changed(deadline=LONGEST_DEADLINE, motion_rate=0, active_seconds=0)
    for source in sources:
        find_input(source, topic)
    channels = [ChannelSettings(each, topic, rate, loop=loop) for each in sources]
    read = [*sources, detecting.model, detecting.labels]
    refuse_shared_paths([out], map(user_path, filter(None, read)))
    set_threads(threads)
    with (
        stop_requests(interrupt),
        new_output(out, overwrite=overwrite) as draft,
        FileIO(draft, "w") as file,
    ):
        links, lines = local_links(detecting, len(channels)), ResultLines(file)
        warn = Notices(console.warn).warn
        scheduler = Scheduler(sharing, links, lines.write, warn, every_frame=every_frame)
        with contextlib.closing(scheduler):
            scheduler.await_detectors(links)
            if scheduler.fault:
                raise scheduler.fault
            freeze_garbage()
            lines.started = time.perf_counter()
            try:
                scheduler.add_all({str(at): each for at, each in enumerate(channels)})
            except AdmissionError as error:
                raise AdmissionError(
                    f"{error}. For files, --every-frame needs no deadline"
                ) from None
            _watch(scheduler, lines, duration)
        status = scheduler.status()
        if not any(each.served for each in status.channels):
            raise scheduler.fault or SourceError("; ".join(_unserved(status)))
    if scheduler.fault:
        raise DeviceError(f"{out} has only the results so far: {scheduler.fault}")
    if lines.failure:
        raise OutputError(f"{out} has only the results so far: {lines.failure.strerror}")
    console.say(
        f"{sum(each.served for each in status.channels)} results on {links[0].executor}: {out}"
    )
    if problems := _unserved(status) or scheduler.failures():
        raise SourceError("; ".join(problems))


def _watch(scheduler: "Scheduler", lines: "ResultLines", duration: float) -> None:
    from tiercel.cli import console
    from tiercel.evaluation.channel_table import channel_table

    end = lines.started + (duration or float("inf"))
    with stop_requests() as stop, console.live_table(lambda: channel_table(scheduler.status())):
        while not (scheduler.is_done or lines.failure or scheduler.fault):
            left = end - time.perf_counter()
            if left <= 0 or stop.wait(min(_TICK_SECONDS, left)):
                break


def _unserved(status: "SchedulerStatus") -> list[str]:
    return [
        f"channel {each.name} had no result: " + (each.problem or f"no frame of {each.input} came")
        for each in status.channels
        if not each.served
    ]
