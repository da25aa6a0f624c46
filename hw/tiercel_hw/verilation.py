"""Compile a core's Verilog and the harness into a library, once for each content."""

import functools
import logging
import os
import re
import shutil
from pathlib import Path

from tiercel.errors import ExecutorError
from tiercel_hw.core import Core, once_per_core
from tiercel_hw.emission import to_netlist, to_verilog
from tiercel_hw.tools import Builder, cached, run_tool

HARNESS = Path(__file__).with_name("harness.cpp")
VERILATOR = ("verilator", "--cc", "--prefix", "Vcore", "-O3", "-Wno-fatal", "-Wno-lint")
COMPILER = ("g++", "-std=c++17", "-O1", "-fPIC", "-w")
ADVICE = "install Verilator 5 and g++ (`apt install verilator g++` on Debian 12 or Ubuntu 24.04)"


@functools.cache
def verilator_version() -> str:
    for tool in (VERILATOR[0], COMPILER[0]):
        if not shutil.which(tool):
            raise ExecutorError(f"the simulator needs {tool}: {ADVICE}")
    version = run_tool(VERILATOR[0], "--version").split()[1]
    if int(version.split(".")[0]) < 5:
        raise ExecutorError(f"Verilator {version} is too old: {ADVICE}")
    return version


@once_per_core
def library_for(core: type[Core]) -> Path:
    def build(work: Path, product: Path) -> None:
        logging.getLogger("tiercel").info(f"compiling the {core.layout.name} core's simulator")
        (work / "core.v").write_text(to_verilog(core))
        run_tool(*VERILATOR, "--top-module", core.layout.instance, "--Mdir", work, work / "core.v")
        dmas = core.layout.dmas
        defines = (
            "-DINPUTS=" + " ".join(f"PORT(s_axis_{dma.name})" for dma in dmas),
            "-DOUTPUTS=" + " ".join(f"PORT(m_axis_{dma.name})" for dma in dmas if dma.receives),
        )
        sources = [HARNESS, *sorted(work.glob("*.cpp"))]
        _compile(work, sources, *defines, "-shared", "-pthread", _runtime(), "-o", product)

    content = _structure(to_netlist(core)) + HARNESS.read_text()
    return _cached(f"{core.layout.name}.so", content, build)


def _structure(netlist: str) -> str:
    """With numbers for names. Amaranth reads those from bytecode, so they vary with Python."""

    def numbered(module: str) -> str:
        numbers: dict[str, int] = {}
        return re.sub(
            r"\\\S+", lambda name: f"#{numbers.setdefault(name[0], len(numbers))}", module
        )

    return "".join(map(numbered, netlist.split("\nmodule ")))


def _runtime() -> Path:
    """Verilator's own code takes longer to compile than a small core, so it is kept apart."""

    def build(work: Path, product: Path) -> None:
        _compile(work, [Path("verilated.cpp"), Path("verilated_threads.cpp")], "-c", "-o", product)

    return _cached("runtime.o", "", build)


def _compile(work: Path, sources: list[Path], *options: str | Path) -> None:
    """As one unit, so that the headers are read once."""
    unit = work / "unit.cc"
    unit.write_text("".join(f'#include "{source}"\n' for source in sources))
    include = Path(run_tool(VERILATOR[0], "--getenv", "VERILATOR_ROOT").strip()) / "include"
    run_tool(*COMPILER, f"-I{work}", f"-I{include}", f"-I{include / 'vltstd'}", unit, *options)


def _cached(name: str, content: str, build: Builder) -> Path:
    recipe = (verilator_version(), os.uname().machine, VERILATOR, COMPILER, content)
    return cached(name, repr(recipe), build)
