"""The Hamming matcher: stored features pass, one a cycle, before a group of sought descriptors."""

from collections import defaultdict
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.memory import Memory

from tiercel.executors.kv260.cores import (
    HAMMING,
    HAMMING_DISTANCE_BITS,
    HAMMING_INDEX_BITS,
    HAMMING_LANES,
    HAMMING_RECORD_BEATS,
)
from tiercel_hw.core import Core
from tiercel_hw.dataflow import Dataflow, Staged, joined, total, where
from tiercel_hw.streams import BEAT_BITS

_DESCRIPTOR_BITS = 256
_RECORD = data.StructLayout(
    {"descriptor": _DESCRIPTOR_BITS} | dict.fromkeys(("left", "right", "top", "bottom"), signed(16))
)
_GROUP_BEATS = HAMMING_LANES * HAMMING_RECORD_BEATS
_NO_DISTANCE = (1 << HAMMING_DISTANCE_BITS) - 1


class HammingCore(Core):
    """It stores a block of features; then it loads, scans and answers each group in turn."""

    layout = HAMMING

    def build(self, m: Module) -> None:
        source = self.inputs["data"]
        beats = [Signal(BEAT_BITS, reset_less=True) for _ in range(_GROUP_BEATS)]  # the latest
        with m.If(source.valid & source.ready):
            m.d.sync += map(Signal.eq, beats, [*beats[1:], source.payload.data])
        records = [
            _RECORD(Cat(beats[at : at + HAMMING_RECORD_BEATS])[: _RECORD.size])
            for at in range(0, _GROUP_BEATS, HAMMING_RECORD_BEATS)
        ]

        feature = Cat(records[-1].descriptor, records[-1].left, records[-1].top)
        m.submodules.features = features = Memory(
            shape=len(feature), depth=1 << HAMMING_INDEX_BITS, init=[]
        )
        write, read = features.write_port(), features.read_port()
        address = Signal(HAMMING_INDEX_BITS)
        m.d.comb += write.data.eq(feature), read.addr.eq(address)

        flow, scanning, clearing = Dataflow(m), Signal(), Signal()
        passing = flow.step(lambda word: word, Staged(flow, read.data, 1))
        distances = [_distance(passing, record) for record in records]
        stage = distances[0].stage
        arrived, index = flow.arrival(scanning, stage), flow.input(address).at(stage)
        found = Cat(_nearest(m, clearing, arrived, index, each.value) for each in distances)
        flow.finish()
        self._sequence(m, write, address, scanning, arrived, clearing, found)

    def _sequence(
        self,
        m: Module,
        write: Any,
        address: Signal,
        scanning: Signal,
        arrived: Value,
        clearing: Signal,
        found: Value,
    ) -> None:
        source, sink = self.inputs["data"], self.outputs["data"]
        beat = Signal(range(_GROUP_BEATS))
        groups_left, had_arrived = Signal.like(self.registers["last_group"]), Signal()
        last_feature = address == self.registers["last_feature"]
        last_answer = len(found) // BEAT_BITS - 1
        m.d.sync += write.en.eq(0), write.addr.eq(address), had_arrived.eq(arrived)
        m.d.comb += sink.payload.data.eq(
            found.word_select(beat[: last_answer.bit_length()], BEAT_BITS)
        )
        m.d.comb += sink.payload.last.eq((beat == last_answer) & (groups_left == 0))

        def count(counter: Signal, ends: Value, then: str | None = None) -> None:
            m.d.sync += counter.eq(counter + 1)
            with m.If(ends):
                m.d.sync += counter.eq(0)
                if then:
                    m.next = then

        with m.FSM():
            with m.State("idle"), m.If(self.start):
                m.d.sync += groups_left.eq(self.registers["last_group"])
                m.next = "store"
            with m.State("store"):
                m.d.comb += source.ready.eq(1)
                with m.If(source.valid):
                    count(beat, whole := beat == HAMMING_RECORD_BEATS - 1)
                    with m.If(whole):
                        m.d.sync += write.en.eq(1)
                        count(address, last_feature, "load")
            with m.State("load"):
                m.d.comb += source.ready.eq(1), clearing.eq(1)
                with m.If(source.valid):
                    count(beat, beat == _GROUP_BEATS - 1, "scan")
            with m.State("scan"):
                m.d.comb += scanning.eq(1)
                count(address, last_feature, "drain")
            with m.State("drain"), m.If(had_arrived & ~arrived):
                m.next = "answer"
            with m.State("answer"):
                m.d.comb += sink.valid.eq(1)
                with m.If(sink.ready):
                    count(beat, beat == last_answer, "load")
                    with m.If(sink.payload.last):
                        m.next = "idle"
                    with m.Elif(beat == last_answer):
                        m.d.sync += groups_left.eq(groups_left - 1)


def _distance(feature: Staged, sought: Any) -> Staged:
    """`_NO_DISTANCE` if the feature lies outside the window."""
    x, y = (
        feature[at : at + 16].wired(Value.as_signed)
        for at in (_DESCRIPTOR_BITS, _DESCRIPTOR_BITS + 16)
    )
    bounds = joined([x >= sought.left, x <= sought.right, y >= sought.top, y <= sought.bottom])
    differences = feature[:_DESCRIPTOR_BITS].wired(lambda bits: bits ^ sought.descriptor)
    return where(feature.flow.step(Value.all, bounds), _count_ones(differences), _NO_DISTANCE)


def _count_ones(bits: Staged) -> Staged:
    """Bits of one weight are counted in sixes, which is what fits a LUT, until three are left.

    The first count is in threes, since each of those bits is the difference of two.
    """
    columns, size = [bits.value], 3
    while max(map(len, columns)) > 3:
        widths = [-(-len(column) // size) for column in columns]
        counts = Cat(_digits(_rows(columns, widths, size)))
        bits = bits.flow.step(lambda _, counts=counts: counts, bits)
        planes, start = defaultdict(list), 0
        for digit in range(size.bit_length()):
            for weight, (column, width) in enumerate(zip(columns, widths, strict=True)):
                if len(column) >> digit:
                    planes[weight + digit].append(bits.value[start : start + width])
                start += width
        columns, size = [Cat(planes[at]) for at in sorted(planes)][:HAMMING_DISTANCE_BITS], 6
    rows = _rows(columns, [1] * len(columns), 3)
    return total([Staged(bits.flow, row, bits.stage) for row in rows])[:HAMMING_DISTANCE_BITS]


def _rows(columns: list[Value], widths: list[int], count: int) -> list[Value]:
    """Each column is dealt into `count` rows, so many bits to a row, and filled up with 0."""
    filled = [Cat(each, Const(0, count * max(widths))) for each in columns]
    return [
        Cat(each.word_select(row, width) for each, width in zip(filled, widths, strict=True))
        for row in range(count)
    ]


def _digits(rows: list[Value]) -> list[Value]:
    """How many rows have each bit set, as a row for each binary digit."""
    digits = rows[:1]
    for seen, row in enumerate(rows[1:], 2):
        carry = row
        for at, digit in enumerate(digits):
            digits[at], carry = digit ^ carry, digit & carry
        digits += [carry][: seen.bit_length() - len(digits)]
    return digits


def _nearest(m: Module, clearing: Value, arrived: Value, index: Value, distance: Value) -> Value:
    """A lane's 32 bits of answer."""
    nearest = Signal(HAMMING_INDEX_BITS, reset_less=True)
    best, second = (Signal(HAMMING_DISTANCE_BITS, reset_less=True) for _ in range(2))
    with m.If(clearing):
        m.d.sync += nearest.eq(0), best.eq(_NO_DISTANCE), second.eq(_NO_DISTANCE)
    with m.Elif(arrived & (distance < best)):
        m.d.sync += nearest.eq(index), best.eq(distance), second.eq(best)
    with m.Elif(arrived & (distance < second)):
        m.d.sync += second.eq(distance)
    answer = Signal(32)
    m.d.comb += answer.eq(Cat(nearest, best, second))
    return answer
