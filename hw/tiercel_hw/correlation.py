"""Depth-wise correlation of int8 maps: one pixel of four channels in each cycle.

A packet holds any number of groups of four channels, as words with a byte for each. A group is its
5x5 kernel and then its `side` x `side` map, row by row. A kernel of a smaller `size` lies in the
last rows and columns, with zeros before it. Each group's results come back in the same form: sums
divided by 2 ** `shift`, with ties rounded up, and saturated.
"""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.memory import Memory

from tiercel.executors.kv260.cores import CORRELATION, CORRELATION_LANES, CORRELATION_MAX_SIDE
from tiercel.executors.kv260.cores import CORRELATION_WINDOW as WINDOW
from tiercel_hw.core import Core
from tiercel_hw.dataflow import Dataflow, Staged, total
from tiercel_hw.packing import pack_words
from tiercel_hw.streams import BEAT_BITS

_WORD_BITS = 8 * CORRELATION_LANES


class _Word(NamedTuple):
    """One word of the packet, and its part in the job."""

    value: Any
    column: Any
    is_weight: Any
    is_pixel: Any
    completes: Any  # it is the last of a window that lies wholly in the map
    last: Any

    def later(self, m: Module) -> "_Word":
        """A cycle later. Only its flags are reset."""
        copies = [Signal(len(each), name="word", reset_less=len(each) > 1) for each in self]
        m.d.sync += [copy.eq(each) for copy, each in zip(copies, self, strict=True)]
        return _Word(*copies)


class CorrelationCore(Core):
    """A job takes a cycle for each word, and a fixed number more."""

    layout = CORRELATION

    def build(self, m: Module) -> None:
        flow, room = Dataflow(m), Signal()
        word, column = _with_rows_above(m, self._scan(m, room).later(m))
        weights = _shift_register(m, word.value, word.is_weight, WINDOW**2)
        window = [tap for row in column for tap in _shift_register(m, row, word.is_pixel, WINDOW)]
        results = []
        for lane in range(CORRELATION_LANES):
            taps, factors = (
                [flow.input(each.word_select(lane, 8).as_signed()) for each in words]
                for words in (window, weights)
            )
            products = [tap * factor for tap, factor in zip(taps, factors, strict=True)]
            results.append(_requantised(total(products), self.registers["shift"]))
        word = word.later(m)
        marks = flow.input(word.completes), flow.input(word.last)
        m.d.comb += room.eq(pack_words(m, flow.step(Cat, *results), *marks, self.outputs["data"]))
        flow.finish()

    def _scan(self, m: Module, room: Signal) -> _Word:
        source, side, size = self.inputs["data"], self.registers["side"], self.registers["size"]
        phase, tap = Signal(range(BEAT_BITS // _WORD_BITS)), Signal(range(WINDOW**2))
        row, column = (Signal(len(side), name=name, init=1) for name in ("row", "column"))
        in_map, row_ends, last_row = Signal(), Signal(), Signal()
        before_last = Signal.like(side, reset_less=True)
        m.d.sync += before_last.eq(side - 1)

        taken, last = source.valid & room, row_ends & last_row & source.payload.last
        m.d.comb += source.ready.eq(room & (phase.all() | last))
        with m.If(taken):
            m.d.sync += phase.eq(Mux(last, 0, phase + 1))
            with m.If(~in_map):
                m.d.sync += tap.eq(tap + 1)
                with m.If(tap == WINDOW**2 - 1):
                    m.d.sync += tap.eq(0), in_map.eq(1), row.eq(1), column.eq(1)
                    m.d.sync += row_ends.eq(side == 1), last_row.eq(side == 1)
            with m.Elif(row_ends):
                m.d.sync += row.eq(row + 1), column.eq(1), in_map.eq(~last_row)
                m.d.sync += row_ends.eq(0), last_row.eq(row == before_last)
            with m.Else():
                m.d.sync += column.eq(column + 1), row_ends.eq(column == before_last)
        completes = taken & in_map & (row >= size) & (column >= size)
        value = source.payload.data.word_select(phase, _WORD_BITS)
        return _Word(value, column, taken & ~in_map, taken & in_map, completes, last)


def _with_rows_above(m: Module, word: _Word) -> tuple[_Word, list[Any]]:
    """The word a cycle later, and the window's new column from the top down, which it ends."""
    shape = _WORD_BITS * (WINDOW - 1)
    m.submodules.lines = lines = Memory(shape=shape, depth=CORRELATION_MAX_SIDE, init=[])
    read, write = lines.read_port(), lines.write_port()
    m.d.comb += read.addr.eq(word.column)
    word = word.later(m)
    column = [*(read.data.word_select(at, _WORD_BITS) for at in range(WINDOW - 1)), word.value]
    m.d.comb += write.addr.eq(word.column), write.data.eq(Cat(column[1:]))
    m.d.comb += write.en.eq(word.is_pixel)
    return word, column


def _shift_register(m: Module, entering: Any, enable: Any, length: int) -> list[Signal]:
    """The oldest word first."""
    words = [Signal(_WORD_BITS, name="tap", reset_less=True) for _ in range(length)]
    with m.If(enable):
        m.d.sync += Cat(words).eq(Cat(*words[1:], entering))
    return words


def _requantised(sums: Staged, shift: Signal) -> Staged:
    def saturated(value: Any) -> Any:
        fits = value[7:].all() | ~value[7:].any()
        return Mux(fits, value[:8], Mux(value[-1], 0x80, 0x7F))

    halves = sums.flow.step(lambda doubled: doubled >> shift, sums << 1)
    return sums.flow.step(saturated, (halves + 1) >> 1)
