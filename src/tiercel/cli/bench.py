"""`tiercel bench`: speed and accuracy beside the peers."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

import typer

from tiercel.cli.bench_parts import PARTS, Material
from tiercel.cli.options import Overwrite
from tiercel.errors import TiercelError
from tiercel.realtime.signals import interrupt, stop_requests
from tiercel.settings import refuse_unknown


def bench(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Some of {', '.join(PARTS)}. Default: all but soak.")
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
    out: Annotated[
        Path | None,
        typer.Option(
            help="A .json file of the tables; the report goes beside it. Default: a new folder."
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure speed and accuracy beside the peers. Run it on an idle machine."""
    from tiercel.cli import console
    from tiercel.evaluation.report import Report
    from tiercel.evaluation.table import Table
    from tiercel.executors.machine import describe_machine
    from tiercel.outputs import default_folder, new_output

    parts = parts or [each for each in PARTS if each != "soak"]
    refuse_unknown(parts, PARTS, "benchmark")
    material = Material(data, model, nano, dpu, quick)
    with stop_requests(interrupt), contextlib.ExitStack() as stack:
        out = out or stack.enter_context(default_folder("tiercel-bench")) / "bench.json"
        page = out.parent / f"{out.name.removesuffix('.json')}.html"
        json_draft = stack.enter_context(new_output(out, overwrite=overwrite))
        page_draft = stack.enter_context(new_output(page, overwrite=overwrite))
        machine = describe_machine()
        console.say("; ".join(machine.values()) + "\n")
        tables: list[Table] = []
        skipped, failures = [], []
        for part in parts:
            try:
                for result in PARTS[part](material):
                    if isinstance(result, str):
                        skipped.append(f"Skipped {result}.")
                        console.say(f"{skipped[-1]}\n")
                    else:
                        console.show(result)
                        tables.append(result)
            except TiercelError as error:
                if not tables:
                    raise
                failures.append(f"{part} failed: {error}")
        plain = [{"title": t.title, "columns": t.columns, "rows": t.rows} for t in tables]
        json_draft.write_text(json.dumps({"machine": machine, "tables": plain}, indent=1))
        facts = {"Parts": ", ".join(parts) + (" (quick)" if quick else "")}
        Report("Tiercel benchmarks", facts, tables, problems=failures + skipped).write(page_draft)
    console.say(f"Tables: {out}\nReport: {page}")
    if failures:
        raise TiercelError("; ".join(failures))
