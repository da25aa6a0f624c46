"""`python -m tiercel_hw FOLDER`: write each core's Verilog, and the layout for Vivado."""

from pathlib import Path
from typing import Annotated

import typer

from tiercel.errors import TiercelError
from tiercel.executors.kv260.cores import CORES
from tiercel.outputs import new_output
from tiercel_hw.emission import core_class, to_verilog
from tiercel_hw.handoff import to_tcl


def main(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write each core's Verilog, and layout.tcl for the scripts in hw/vivado."""
    try:
        with new_output(folder) as draft:
            draft.mkdir()
            (draft / "layout.tcl").write_text(to_tcl(CORES))
            for layout in CORES:
                (draft / f"{layout.instance}.v").write_text(to_verilog(core_class(layout)))
    except TiercelError as error:
        raise SystemExit(str(error)) from None


typer.run(main)
