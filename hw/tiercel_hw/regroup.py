"""Streams whose items change size, with no gap in the stream of the smaller items.

Sizes count units of `unit` bits and come in pairs, of which `second` chooses one. It may change
only while no part of an item is held. An item lies in the low bits of its payload.
"""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring

Sizes = tuple[int, int]


class _Regrouper(wiring.Component):  # type: ignore[misc]
    def __init__(self, unit: int, entering: Sizes, leaving: Sizes) -> None:
        self._unit, self._entering, self._leaving = unit, entering, leaving
        super().__init__(
            {
                "second": wiring.In(1),
                "i": wiring.In(stream.Signature(unit * max(entering))),
                "o": wiring.Out(stream.Signature(unit * max(leaving))),
            }
        )

    def _chosen(self, pair: Sequence[object]) -> Value:
        return Mux(self.second, pair[1], pair[0])


class Gather(_Regrouper):
    """Small items into large ones, whose unused bits are 0."""

    def elaborate(self, _platform: None) -> Module:
        m, unit = Module(), self._unit
        small, large = self._chosen(self._entering), self._chosen(self._leaving)
        room = max(self._entering) + max(self._leaving) - 1
        held = Signal(unit * room, reset_less=True)  # the newest units are the highest
        count, complete = Signal(range(max(self._leaving))), Signal()
        start = Signal(range(max(self._entering)))
        after = count + small

        m.d.comb += self.i.ready.eq(~self.o.valid | self.o.ready)
        with m.If(self.i.ready):
            m.d.sync += complete.eq(self.i.valid & (after >= large)), self.o.valid.eq(complete)
            with m.If(self.i.valid):
                shifted = [Cat(held[unit * size :], self.i.payload) for size in self._entering]
                m.d.sync += held.eq(self._chosen(shifted))
                m.d.sync += count.eq(Mux(after >= large, after - large, after))
                m.d.sync += start.eq(max(self._entering) - 1 - (after - large))
            window = held.bit_select(start * unit, len(self.o.payload))
            items = [window[-unit * size :] for size in self._leaving]
            m.d.sync += self.o.payload.eq(self._chosen(items))
        return m


class Scatter(_Regrouper):
    """Large items into small ones."""

    def elaborate(self, _platform: None) -> Module:
        m, unit = Module(), self._unit
        large, small = self._chosen(self._entering), self._chosen(self._leaving)
        spare = max(self._leaving) - 1  # units of one item that may have to wait for the next
        held = Signal(unit * (spare + max(self._entering)), reset_less=True)
        start = Signal(range(spare + max(self._entering) + 1), init=spare)
        loaded, advances = Signal(), ~self.o.valid | self.o.ready
        last = start > large + spare - 2 * small

        m.d.comb += self.i.ready.eq(~loaded | (advances & last))
        with m.If(advances):
            window = held.bit_select(start * unit, len(self.o.payload))
            items = [window[: unit * size] for size in self._leaving]
            m.d.sync += self.o.payload.eq(self._chosen(items)), self.o.valid.eq(loaded)
            with m.If(loaded):
                m.d.sync += start.eq(start + Mux(last, small - large, small))
        with m.If(self.i.ready):
            m.d.sync += loaded.eq(self.i.valid)
            with m.If(self.i.valid):
                tails = [held[unit * size : unit * (size + spare)] for size in self._entering]
                m.d.sync += held.eq(Cat(self._chosen(tails), self.i.payload))
        return m
