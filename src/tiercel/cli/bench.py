"""`tiercel bench`: speed and accuracy beside OpenCV."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiercel.cli.options import Overwrite
from tiercel.errors import ExecutorError
from tiercel.settings import refuse_unknown

if TYPE_CHECKING:
    from tiercel.evaluation.table import Table
    from tiercel.image import Image

_PARTS = ("accuracy", "speed", "sizes", "tracking", "topics")
_NO_DATA = "Skipped {0} accuracy: it needs {0}/ in the folder of --data or TIERCEL_DATA.\n"


def bench(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Some of {', '.join(_PARTS)}. Default: all.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(envvar="TIERCEL_DATA", help="A folder with foreground/ and tracking/."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Short clips, and no large sizes.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the tables as JSON.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure speed and accuracy beside OpenCV. Run it on an idle machine."""
    from tiercel.cli import console
    from tiercel.executors.machine import describe_machine
    from tiercel.outputs import new_output

    refuse_unknown(parts or (), _PARTS, "benchmark")
    with new_output(out, overwrite=overwrite) if out else contextlib.nullcontext() as draft:
        machine = describe_machine()
        console.say("; ".join(machine.values()) + "\n")
        tables = []
        for table in _measure(parts or list(_PARTS), data, quick):
            console.show(table)
            tables.append(dataclasses.asdict(table))
        if draft:
            draft.write_text(json.dumps({"machine": machine, "tables": tables}, indent=1))


def _measure(parts: list[str], data: Path | None, quick: bool) -> Iterator["Table"]:
    from tiercel.cli import console
    from tiercel.evaluation import foreground_bench
    from tiercel.evaluation.clips import load_clips
    from tiercel.evaluation.foreground_accuracy import load_sequences

    sequences = (
        load_sequences(data / "foreground") if data and (data / "foreground").is_dir() else []
    )
    clips = load_clips(sequences, 18 if quick else 240)
    if "accuracy" in parts and sequences:
        yield foreground_bench.accuracy(sequences, console.track)
    elif "accuracy" in parts:
        console.say(_NO_DATA.format("foreground"))
    if "speed" in parts:
        yield foreground_bench.speed(clips, console.track)
    if "sizes" in parts:
        sweep = foreground_bench.SIZES[: 2 if quick else None]
        yield foreground_bench.sizes(clips, console.track, sweep)
    if "tracking" in parts:
        yield from _tracking(data, quick)
    if "topics" in parts:
        yield from _topics(next(iter(clips.values())), 1 if quick else 20)


def _tracking(data: Path | None, quick: bool) -> Iterator["Table"]:
    from tiercel.cli import console
    from tiercel.evaluation import tracking_bench
    from tiercel.evaluation.tracking_accuracy import load_tracking_sequences

    if data and (data / "tracking").is_dir():
        if missing := tracking_bench.missing_peers():
            console.say(f"Without {' and '.join(missing)}: they need opencv-contrib-python.\n")
        sequences = load_tracking_sequences(data / "tracking")
        yield tracking_bench.accuracy(sequences[: 1 if quick else None], console.track)
    else:
        console.say(_NO_DATA.format("tracking"))
    yield tracking_bench.sizes(30 if quick else 600)


def _topics(clip: list["Image"], seconds: float) -> Iterator["Table"]:
    from tiercel.cli import console
    from tiercel.ros.environment import keep_on_localhost
    from tiercel.ros.main import ros_context

    keep_on_localhost()
    try:
        with ros_context():
            from tiercel.ros.topic_bench import topic_latency
            from tiercel.ros.tracker_bench import many_targets

            yield topic_latency(clip, seconds, console.track)
            yield many_targets(seconds)
    except ExecutorError as error:
        console.say(f"Skipped topics: {error}\n")
