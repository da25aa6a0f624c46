"""Streams inside a core, and the register slice that cuts their timing paths."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream

from tiercel.executors.kv260.layout import BEAT_BYTES

BEAT_BITS = 8 * BEAT_BYTES
BEAT = data.StructLayout({"data": BEAT_BITS, "last": 1})


def new_stream(name: str, shape: Any = BEAT) -> Any:
    """`.payload`, `.valid` and `.ready`."""
    return stream.Signature(shape).create(path=(name,))


def skid(m: Module, source: Any, sink: Any) -> None:
    """Join two streams at full rate, with registers on the data, on `valid` and on `ready`."""
    shape = source.payload.shape()
    held, spare = Signal(shape, reset_less=True), Signal(shape, reset_less=True)
    m.d.comb += sink.payload.eq(held)
    spare_is_full = Signal()
    m.d.comb += source.ready.eq(~spare_is_full)
    with m.If(~spare_is_full):
        m.d.sync += spare.eq(source.payload)
    with m.If(sink.ready | ~sink.valid):
        m.d.sync += [
            held.eq(Mux(spare_is_full, spare, source.payload)),
            sink.valid.eq(spare_is_full | source.valid),
            spare_is_full.eq(0),
        ]
    with m.Elif(source.valid):
        m.d.sync += spare_is_full.eq(1)
