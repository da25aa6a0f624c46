"""`tiercel replay`: a bag through the nodes, repeatably."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiercel.cli.options import Topic, with_settings
from tiercel.errors import DeviceError, OutputError, SourceError
from tiercel.pipeline.tolerances import Tolerances
from tiercel.realtime.signals import interrupt, stop_requests

if TYPE_CHECKING:
    from tiercel.evaluation.comparison import Comparison
    from tiercel.ros.replay import Replay

_INTERRUPTED = "interrupted"


@with_settings(Tolerances)
def replay(
    bag: Annotated[str, typer.Argument(metavar="BAG", help="A ROS 1 or ROS 2 bag, or a video.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder for the bag and the report. Default: tiercel-replay."),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(help="An earlier replay's folder. Any difference is a failure.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="The nodes and their parameters, as for `tiercel run`.")
    ] = None,
    camera: Annotated[
        Path | None, typer.Option(help="A calibration file. Default: the bag's own.")
    ] = None,
    topic: Topic = "",
    **tolerances: Any,
) -> None:
    """Pass every frame through the nodes, and record the results as a new bag."""
    from tiercel.cli import console
    from tiercel.evaluation.comparison import Comparison
    from tiercel.frames.calibration import Camera
    from tiercel.frames.sources import find_input, open_source
    from tiercel.outputs import default_folder, new_output
    from tiercel.pipeline.notices import Notices
    from tiercel.realtime.process import tune_allocator
    from tiercel.ros.environment import require_ros

    require_ros()
    from tiercel.ros.replay import Replay

    limits, given = Tolerances(**tolerances), Camera.from_yaml(camera) if camera else None
    if (found := find_input(bag)).live:
        raise SourceError(f"{found.name} is live, and cannot be repeated: record a bag first")
    tune_allocator()
    with stop_requests(interrupt), contextlib.ExitStack() as stack:
        comparison = stack.enter_context(Comparison(against, limits)) if against else None
        warn = Notices(console.warn).warn
        source = stack.enter_context(open_source(bag, topic=topic, on_skip=warn))
        first = next(frames := iter(source))
        player = Replay(source, first, config, given)
        out = out or stack.enter_context(default_folder("tiercel-replay"))
        with new_output(out) as draft, player.recording(draft, comparison):
            stop = stack.enter_context(stop_requests())  # from here on there are results to keep
            started = time.monotonic()
            shown = console.track(itertools.chain([first], frames), "replaying", source.length)
            try:
                player.run(itertools.takewhile(lambda _: not stop.is_set(), shown))
                if comparison and not stop.is_set():
                    comparison.end()
                cause = _INTERRUPTED if stop.is_set() else ""
            except (SourceError, OutputError, DeviceError) as error:
                cause = str(error)
            player.count_fates(to_the_end=not cause)
            done = f"{player.sent} frames in {time.monotonic() - started:.1f} s"

        problems = list(comparison.differences) if comparison else []
        if cause:
            problems.append(f"{cause}. The replay is incomplete: {out} has the results so far")
        elif silent := [name for name, each in player.timings.items() if not each.answered]:
            problems.append(f"every frame was rejected by {' and '.join(silent)}: see the warnings")
        facts = {"Input": f"{source.name} {source.topic}".strip(), "Replayed": done}
        if comparison:
            facts["Reference"] = f"{against}: {_verdict(comparison, limits)}"
        succeeded = _conclude(player, out, facts, problems)
    if not succeeded:
        raise typer.Exit(130 if cause == _INTERRUPTED else 1)


def _conclude(player: "Replay", out: Path, facts: dict[str, str], problems: list[str]) -> bool:
    from tiercel.cli import console
    from tiercel.evaluation.report import REPORT, Report
    from tiercel.evaluation.table import fates_table, stage_tables

    fates, written = fates_table(player.sent, player.timings), {"Bag": out}
    try:
        report = Report("Tiercel replay", facts, [fates], player.sampler.samples(), problems)
        report.write(out / REPORT)
        written["Report"] = out / REPORT
    except OutputError as error:
        problems = [*problems, str(error)]
    for table in (*stage_tables(player.timings), fates):
        console.show(table)
    for name, fact in {**facts, **written}.items():
        console.say(f"{name}: {fact}")
    for problem in problems:
        console.warn(f"error: {problem}")
    return not problems


def _verdict(comparison: "Comparison", limits: Tolerances) -> str:
    count = f"{comparison.differing} frames differ"
    within = f"tolerance {limits.tolerance:g}, mask tolerance {limits.mask_tolerance:g}"
    ignoring = f", ignoring {limits.ignore}" if limits.ignore else ""
    return f"{count} ({within}{ignoring})"
