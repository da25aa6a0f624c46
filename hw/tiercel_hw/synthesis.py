"""Estimate a core's resources and logic depth with yosys. Vivado's figures will differ."""

import json
import sys
from collections import Counter
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from tiercel.executors.kv260.cores import CORES
from tiercel_hw.core import Core
from tiercel_hw.emission import core_class, to_netlist, to_verilog
from tiercel_hw.tools import cached, run_tool

SCRIPT = "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -top {top}; write_json {netlist}"

# Delays in LUT levels. A level, with its routing, takes about 0.45 ns of the clock's 3.33.
MAX_DEPTH = 7.0
LEVELS = {"LUT": 1, "RAM": 1, "SRL": 1, "MUXF": 0.25, "CARRY4": 0.125, "INV": 0, "DSP48": 4}
BLOCK_RAM_LEVELS = 2  # from its clock to its data

LUTS_OF_MEMORY = {
    "SRL16E": 1,
    "SRLC32E": 1,
    "RAM32X1S": 1,
    "RAM64X1S": 1,
    "RAM32X1D": 2,
    "RAM64X1D": 2,
    "RAM128X1S": 2,
    "RAM128X1D": 4,
    "RAM256X1S": 4,
    "RAM32M": 4,
    "RAM64M": 4,
    "RAM256X1D": 8,
    "RAM512X1S": 8,
    "RAM32M16": 8,
    "RAM64M8": 8,
    "RAM32X16DR8": 8,
    "RAM64X8SW": 8,
}

Cell = dict[str, Any]


@dataclass(frozen=True)
class Estimate:
    """`depth` is the longest path between registers, in LUT levels; it ends in `deepest`."""

    luts: int
    flip_flops: int
    dsps: int
    block_rams: float
    depth: float
    deepest: str


def synthesise(core: type[Core]) -> Estimate:
    def build(work: Path, product: Path) -> None:
        (work / "core.v").write_text(to_verilog(core))
        script = SCRIPT.format(top=top, netlist=product.name)
        run_tool("yosys", "-q", "-p", script, "core.v", cwd=work)

    top = core.layout.instance
    recipe = run_tool("yosys", "-V") + SCRIPT + to_netlist(core)
    module = json.loads(cached(f"{top}.json", recipe, build).read_text())["modules"][top]
    counts = Counter(cell["type"] for cell in module["cells"].values())
    return Estimate(
        sum(count * _luts(kind) for kind, count in counts.items()),
        sum(count for kind, count in counts.items() if kind.startswith("FD")),
        counts["DSP48E2"],
        counts["RAMB36E2"] + counts["RAMB18E2"] / 2,
        *_longest_path(module),
    )


def _luts(kind: str) -> int:
    """An inverter counts too, though Vivado would fold most into their neighbours."""
    if kind.startswith(("RAM", "SRL")) and not kind.startswith("RAMB"):
        return LUTS_OF_MEMORY[kind]
    return int(kind.startswith(("LUT", "INV")))


def _bits(cell: Cell, direction: str, prefixes: str | tuple[str, ...] = "") -> list[int]:
    return [
        bit
        for port, bits in cell["connections"].items()
        if cell["port_directions"][port] == direction and port.startswith(prefixes)
        for bit in bits
        if isinstance(bit, int)  # a constant is a string
    ]


def _through(cell: Cell) -> tuple[list[int], float]:
    """The inputs that reach a cell's outputs within a cycle, and the delay."""
    kind = cell["type"]
    if kind.startswith(("FD", "RAMB")):
        return [], BLOCK_RAM_LEVELS if kind.startswith("RAMB") else 0
    (levels,) = (levels for prefix, levels in LEVELS.items() if kind.startswith(prefix))
    addresses = ("A", "DPRA") if kind.startswith(("RAM", "SRL")) else ""
    return _bits(cell, "input", addresses), levels


def _longest_path(module: dict[str, Any]) -> tuple[float, str]:
    cells = module["cells"].values()
    drivers = {bit: path for c in cells for path in [_through(c)] for bit in _bits(c, "output")}
    depths: dict[int, float] = {}
    for bit in TopologicalSorter({bit: path[0] for bit, path in drivers.items()}).static_order():
        sources, levels = drivers.get(bit, ([], 0))
        depths[bit] = levels + max((depths[source] for source in sources), default=0)
    end = max(depths, key=depths.__getitem__)
    ends = {end, *(b for c in cells if end in _bits(c, "input") for b in _bits(c, "output"))}
    names = [name for name, net in module["netnames"].items() if ends.intersection(net["bits"])]
    return depths[end], min(names, key=lambda name: ("$" in name, len(name)))


if __name__ == "__main__":
    for layout in CORES:
        if layout.name in sys.argv or len(sys.argv) == 1:
            print(layout.name, synthesise(core_class(layout)))
