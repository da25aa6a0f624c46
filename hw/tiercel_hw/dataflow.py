"""Arithmetic written as formulas and built as a pipeline that never stalls.

Each operator takes a clock cycle, and first delays its earlier operand to meet the later one.
Slices and constant shifts are only wires. No data register has an enable or a reset.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from tiercel_hw.streams import new_stream

_MULTIPLIER_BITS = 17, 26  # of a DSP48E2's operands, besides their signs
_SHORTEST_RING = 3  # cycles; a shorter delay is made of flip-flops


class Dataflow:
    """The pipeline, which is added to `m`. Call `finish` after the last formula."""

    def __init__(self, m: Module) -> None:
        self._m = m
        self._rings: dict[int, list[tuple[Value, Signal]]] = defaultdict(list)

    def input(self, value: Value) -> Staged:
        """A registered value of stage 0."""
        return Staged(self, value, 0)

    def step(self, function: Callable[..., Value], *operands: Any) -> Staged:
        """`function`, in one cycle. An operand that is not `Staged` must hold still."""
        stage = max(each.stage for each in operands if isinstance(each, Staged))
        values = [each.at(stage) if isinstance(each, Staged) else each for each in operands]
        return Staged(self, self._registered(function(*values)), stage + 1)

    def delayed(self, value: Value, cycles: int) -> Value:
        if cycles < _SHORTEST_RING:
            for _ in range(cycles):
                value = self._registered(value)
            return value
        later = Signal(value.shape(), name="delayed")
        self._rings[cycles].append((value, later))
        return later

    def arrival(self, entering: Value, stage: int) -> Value:
        """Whether that stage holds an input for which `entering` was set. A reset clears it."""
        flags = Signal(stage)
        self._m.d.sync += flags.eq(Cat(entering, flags))
        return flags[-1]

    def outlet(self, entering: Value, result: Staged, depth: int) -> tuple[Signal, Any]:
        """Whether an input may enter, and the stream of results.

        A queue of `depth`, a power of two, keeps a place for each input that is on its way.
        """
        m, leaving = self._m, new_stream("results", len(result))
        write, read = self._memory(len(result), depth)
        head, tail = Signal(range(2 * depth)), Signal(range(2 * depth))
        m.d.comb += write.addr.eq(head), write.data.eq(result.value), read.addr.eq(tail)
        m.d.comb += write.en.eq(self.arrival(entering, result.stage))

        free, waiting = ~leaving.valid | leaving.ready, head != tail
        with m.If(free):
            m.d.sync += leaving.payload.eq(read.data), leaving.valid.eq(waiting)
        promised, freed, room = Signal(range(depth + 1)), Signal(), Signal()
        m.d.sync += head.eq(head + write.en), tail.eq(tail + (free & waiting))
        m.d.sync += freed.eq(free & waiting), promised.eq(promised + entering - freed)
        m.d.sync += room.eq(promised < depth - 1)
        return room, leaving

    def finish(self) -> None:
        """Delays of one length share a ring of LUT memory, half the size of shift registers."""
        m = self._m
        for cycles, lines in self._rings.items():
            entering, leaving = (Cat(side) for side in zip(*lines, strict=True))
            depth = 1 << (cycles - 1).bit_length()
            write, read = self._memory(len(entering), depth)
            head, tail = Signal(range(depth), init=cycles - 1), Signal(range(depth))
            m.d.sync += head.eq(head + 1), tail.eq(tail + 1)
            m.d.comb += write.addr.eq(head), write.data.eq(entering), write.en.eq(1)
            m.d.comb += read.addr.eq(tail), leaving.eq(self._registered(read.data))

    def _memory(self, width: int, depth: int) -> tuple[Any, Any]:
        memory = Memory(shape=width, depth=depth, init=[], attrs={"ram_style": "distributed"})
        self._m.submodules += memory
        return memory.write_port(), memory.read_port(domain="comb")

    def _registered(self, value: Value) -> Signal:
        register = Signal(value.shape(), name="stage", reset_less=True)
        self._m.d.sync += register.eq(value)
        return register


def _stepping(function: Callable[[Any, Any], Value]) -> Callable[[Staged, Any], Staged]:
    return lambda own, other: own.flow.step(function, own, other)


class Staged:
    """A value that belongs to the input of `stage` cycles ago."""

    def __init__(self, flow: Dataflow, value: Value, stage: int) -> None:
        self.flow, self.value, self.stage = flow, value, stage
        self._taps = {stage: value}

    def at(self, stage: int) -> Value:
        """The same input's value in a later stage."""
        nearest = max(tap for tap in self._taps if tap <= stage)
        self._taps[stage] = self.flow.delayed(self._taps[nearest], stage - nearest)
        return self._taps[stage]

    def wired(self, function: Callable[[Value], Value]) -> Staged:
        """`function`, which must cost next to no logic, within this stage."""
        return Staged(self.flow, function(self.value), self.stage)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, bits: int | slice) -> Staged:
        return self.wired(lambda value: value[bits])

    def __lshift__(self, bits: int) -> Staged:
        return self.wired(lambda value: value.shift_left(bits))

    def __rshift__(self, bits: int) -> Staged:
        return self.wired(lambda value: value.shift_right(bits))

    def __mul__(self, other: Any) -> Staged:
        """Through both registers of a DSP block; an operand too wide for one is cut in two."""
        if not isinstance(other, Staged):
            other = Staged(self.flow, other, self.stage)
        narrow, wide = sorted((self, other), key=_magnitude_bits)
        for part, whole, bits in zip((narrow, wide), (wide, narrow), _MULTIPLIER_BITS, strict=True):
            if _magnitude_bits(part) > bits:
                return ((part >> bits) * whole << bits) + part[:bits] * whole
        return self.flow.step(lambda product: product, self.flow.step(operator.mul, narrow, wide))

    __add__, __sub__ = _stepping(operator.add), _stepping(operator.sub)
    __lt__, __le__ = _stepping(operator.lt), _stepping(operator.le)
    __gt__, __ge__ = _stepping(operator.gt), _stepping(operator.ge)


def _magnitude_bits(number: Staged) -> int:
    return len(number) - int(number.value.shape().signed)


def where(condition: Staged, chosen: Any, otherwise: Any) -> Staged:
    return condition.flow.step(Mux, condition, chosen, otherwise)


def joined(parts: Sequence[Staged]) -> Staged:
    """Side by side, the first in the lowest bits."""
    stage = max(part.stage for part in parts)
    return Staged(parts[0].flow, Cat(part.at(stage) for part in parts), stage)


def total(terms: Sequence[Staged]) -> Staged:
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if half else terms[0]


def saturated(number: Staged, bits: int) -> Staged:
    """The nearest unsigned number of that many bits."""

    def clamp(value: Value) -> Value:
        capped = Mux(value[bits:].any(), (1 << bits) - 1, value[:bits])
        return Mux(value[-1], 0, capped) if value.shape().signed else capped

    return number.flow.step(clamp, number)


def quotient(dividend: Staged, divisor: Staged, bits: int, fraction_bits: int = 0) -> Staged:
    """Rounded down, one bit a cycle; all ones if it needs more `bits`, or the divisor is 0.

    A remainder that goes negative is not restored, so that each stage is a single adder.
    """
    flow, width, whole_bits = divisor.flow, len(divisor), bits - fraction_bits

    def next_remainder(remainder: Value, by: Value, brought_down: Any) -> Value:
        subtracts = ~remainder[-1]
        operand = Cat(subtracts, by ^ subtracts.replicate(width), subtracts)
        return (Cat(1, brought_down, remainder[:width]) + operand)[1 : width + 2]

    high = dividend >> whole_bits
    remainder = high.wired(lambda value: Cat(Cat(value, Const(0, width))[:width], 0))
    signs: list[Staged] = []
    for at in range(whole_bits - 1, -fraction_bits - 1, -1):
        remainder = flow.step(next_remainder, remainder, divisor, dividend[at] if at >= 0 else 0)
        signs = [joined([remainder[-1], *signs])]
    return where(high < divisor, signs[0].wired(operator.invert), (1 << bits) - 1)
