"""From a core's layout to its Verilog."""

from importlib import import_module
from pathlib import Path
from typing import Any

from amaranth.back import rtlil, verilog

from tiercel.executors.kv260.layout import CoreLayout
from tiercel_hw.core import Core, once_per_core
from tiercel_hw.tools import cached


def core_class(layout: CoreLayout) -> type[Core]:
    """`CropCore` in `tiercel_hw.crop`, and so on."""
    module = import_module(f"tiercel_hw.{layout.name}")
    found: type[Core] = getattr(module, f"{layout.name.title()}Core")
    return found


def to_verilog(core: type[Core]) -> str:
    def build(_: Path, product: Path) -> None:
        product.write_text(_convert(verilog, core()))

    return cached(f"{core.layout.instance}.v", to_netlist(core), build).read_text()


@once_per_core
def to_netlist(core: type[Core]) -> str:
    """What the Verilog is made from: quicker to get, and it changes whenever that does."""
    return _convert(rtlil, core())


def _convert(backend: Any, core: Core) -> str:
    return str(backend.convert(core, name=core.layout.instance, ports=core.ports, emit_src=False))
