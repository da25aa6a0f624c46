"""What every core has: its ports, its registers, and the start and end of a job."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from amaranth import Cat, ClockDomain, Const, Elaboratable, Module, Mux, Signal

from tiercel.executors.kv260.layout import (
    BEAT_BYTES,
    REGISTER_ADDRESS_BITS,
    RESET,
    START,
    Common,
    CoreLayout,
)
from tiercel_hw.streams import BEAT_BITS, new_stream, skid

AXI_LITE = {
    **dict.fromkeys(("awaddr", "araddr"), REGISTER_ADDRESS_BITS),
    **dict.fromkeys(("wdata", "rdata"), 32),
    **dict.fromkeys(("bresp", "rresp"), 2),
    **{channel + role: 1 for channel in ("aw", "w", "b", "ar", "r") for role in ("valid", "ready")},
    "wstrb": 4,  # ignored, as AXI4-Lite allows: every write is a whole word
}
AXI_STREAM = {"tdata": BEAT_BITS, "tkeep": BEAT_BYTES, "tlast": 1, "tvalid": 1, "tready": 1}

_T = TypeVar("_T")


class Core(Elaboratable):  # type: ignore[misc]
    """A subclass names its `layout` and adds its logic, in the `sync` domain, in `build`.

    A job begins with a pulse of `start`; its first beat reaches `inputs` at least a cycle later.
    It ends when each of the `outputs` has given a beat marked `last`. A soft reset is a reset of
    `sync`, which spares the settings in `registers`.
    """

    layout: ClassVar[CoreLayout]

    def __init__(self) -> None:
        dmas = self.layout.dmas
        self.start = Signal()
        self.registers = {r.name: Signal(r.bits, name=r.name) for r in self.layout.registers}
        self.inputs = {dma.name: new_stream(f"{dma.name}_in") for dma in dmas}
        self.outputs = {dma.name: new_stream(f"{dma.name}_out") for dma in dmas if dma.receives}

        # Vivado infers the interfaces from these names.
        self._clock, self._reset_n = Signal(name="aclk"), Signal(name="aresetn")
        self.ports = [self._clock, self._reset_n]
        self._bus = self._add_ports("s_axi", AXI_LITE)
        self._slaves = {n: self._add_ports(f"s_axis_{n}", AXI_STREAM) for n in self.inputs}
        self._masters = {n: self._add_ports(f"m_axis_{n}", AXI_STREAM) for n in self.outputs}

    def build(self, m: Module) -> None:
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.bus = bus = ClockDomain()
        m.domains.sync = sync = ClockDomain()
        soft_reset, resetting = Signal(), Signal(init=1, reset_less=True)
        m.d.bus += resetting.eq(~self._reset_n | soft_reset)
        m.d.comb += [bus.clk.eq(self._clock), bus.rst.eq(~self._reset_n)]
        m.d.comb += [sync.clk.eq(self._clock), sync.rst.eq(resetting)]

        busy, cycles = Signal(), Signal(32)
        unfinished = Signal(len(self.outputs))
        ending = Cat(p["tvalid"] & p["tready"] & p["tlast"] for p in self._masters.values())
        m.d.comb += busy.eq(unfinished.any())
        m.d.sync += unfinished.eq(Mux(self.start, -1, unfinished & ~ending))
        m.d.sync += cycles.eq(Mux(self.start, 0, cycles + busy))

        self._serve_writes(m, soft_reset)
        self._serve_reads(m, busy, cycles)
        self._join_streams(m, busy)
        self.build(m)
        return m

    def _add_ports(self, prefix: str, widths: dict[str, int]) -> dict[str, Any]:
        ports = {name: Signal(width, name=f"{prefix}_{name}") for name, width in widths.items()}
        self.ports += ports.values()
        return ports

    def _serve_writes(self, m: Module, soft_reset: Any) -> None:
        bus, taking = self._bus, Signal()
        m.d.comb += [bus["awready"].eq(taking), bus["wready"].eq(taking), bus["bresp"].eq(0)]
        m.d.bus += taking.eq(bus["awvalid"] & bus["wvalid"] & ~taking & ~bus["bvalid"])
        m.d.bus += bus["bvalid"].eq(taking | (bus["bvalid"] & ~bus["bready"]))

        control = taking & (bus["awaddr"] == Common.CONTROL.value)
        m.d.bus += self.start.eq(control & (bus["wdata"] & START).any())
        m.d.bus += soft_reset.eq(control & (bus["wdata"] & RESET).any())
        for register in self.layout.registers:
            if not register.result:
                with m.If(taking & (bus["awaddr"] == self.layout.offset(register.name))):
                    m.d.bus += self.registers[register.name].eq(bus["wdata"])

    def _serve_reads(self, m: Module, busy: Any, cycles: Any) -> None:
        bus, taking = self._bus, Signal()
        m.d.comb += [bus["arready"].eq(taking), bus["rresp"].eq(0)]
        m.d.bus += taking.eq(bus["arvalid"] & ~taking & ~bus["rvalid"])
        m.d.bus += bus["rvalid"].eq(taking | (bus["rvalid"] & ~bus["rready"]))

        readable = {
            Common.ID: Const(self.layout.id, 32),
            Common.VERSION: Const(self.layout.version, 32),
            Common.STATUS: busy,
            Common.CYCLES: cycles,
            **{self.layout.offset(name): value for name, value in self.registers.items()},
        }
        with m.If(taking), m.Switch(bus["araddr"][2:]):
            for offset, value in readable.items():
                with m.Case(offset // 4):
                    m.d.bus += bus["rdata"].eq(value)
            with m.Default():
                m.d.bus += bus["rdata"].eq(0)

    def _join_streams(self, m: Module, busy: Any) -> None:
        for name, port in self._slaves.items():
            edge = new_stream(f"{name}_in_edge")
            m.d.comb += [
                edge.payload.eq(Cat(port["tdata"], port["tlast"])),
                edge.valid.eq(port["tvalid"] & busy),
                port["tready"].eq(edge.ready & busy),
            ]
            skid(m, edge, self.inputs[name])
        for name, port in self._masters.items():
            edge = new_stream(f"{name}_out_edge")
            skid(m, self.outputs[name], edge)
            m.d.comb += [
                Cat(port["tdata"], port["tlast"]).eq(edge.payload),
                port["tkeep"].eq(-1),
                port["tvalid"].eq(edge.valid),
                edge.ready.eq(port["tready"]),
            ]


def once_per_core(function: Callable[[type[Core]], _T]) -> Callable[[type[Core]], _T]:
    """`functools.cache`, for mypy, which doubts that a class can be hashed."""
    return functools.cache(function)  # type: ignore[return-value]
