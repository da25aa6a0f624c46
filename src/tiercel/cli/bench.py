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

_PARTS = ("accuracy", "speed", "sizes", "topics")


def bench(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Some of {', '.join(_PARTS)}. Default: all.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(envvar="TIERCEL_DATA", help="A folder of sequences in the CDnet layout."),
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
    from tiercel.ros.environment import keep_on_localhost
    from tiercel.ros.main import ros_context

    sequences = load_sequences(data) if data else []
    clips = load_clips(sequences, 18 if quick else 240)
    if "accuracy" in parts and sequences:
        yield foreground_bench.accuracy(sequences, console.track)
    elif "accuracy" in parts:
        console.say("Skipped accuracy: it needs labelled sequences, by --data or TIERCEL_DATA.\n")
    if "speed" in parts:
        yield foreground_bench.speed(clips, console.track)
    if "sizes" in parts:
        yield foreground_bench.sizes(
            clips, console.track, foreground_bench.SIZES[: 2 if quick else None]
        )
    if "topics" in parts:
        keep_on_localhost()
        try:
            with ros_context():
                from tiercel.ros.topic_bench import topic_latency

                yield topic_latency(next(iter(clips.values())), 2 if quick else 20, console.track)
        except ExecutorError as error:
            console.say(f"Skipped topics: {error}\n")
