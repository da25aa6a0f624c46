"""`tiercel bench`: speed and accuracy beside the peers."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from tiercel.cli.bench_parts import PARTS, Material
from tiercel.cli.options import Overwrite
from tiercel.settings import refuse_unknown


def bench(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Some of {', '.join(PARTS)}. Default: all.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            envvar="TIERCEL_DATA", help="A folder with foreground/, tracking/, twoview/ and coco/."
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="An ONNX detector, for detection and cameras.")
    ] = None,
    nano: Annotated[
        Path | None, typer.Option(help="A folder with NanoTrack's two networks, as a peer.")
    ] = None,
    dpu: Annotated[
        bool, typer.Option("--dpu", help="Also score the DPU's integer reference, slowly.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Short clips, and no large sizes.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the tables as JSON.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure speed and accuracy beside the peers. Run it on an idle machine."""
    from tiercel.cli import console
    from tiercel.executors.machine import describe_machine
    from tiercel.outputs import new_output

    refuse_unknown(parts or (), PARTS, "benchmark")
    material = Material(data, model, nano, dpu, quick)
    with new_output(out, overwrite=overwrite) if out else contextlib.nullcontext() as draft:
        machine = describe_machine()
        console.say("; ".join(machine.values()) + "\n")
        tables = []
        for part in parts or PARTS:
            for result in PARTS[part](material):
                if isinstance(result, str):
                    console.say(f"Skipped {result}.\n")
                else:
                    console.show(result)
                    tables.append(dataclasses.asdict(result))
        if draft:
            draft.write_text(json.dumps({"machine": machine, "tables": tables}, indent=1))
