"""The Normalize core: three passes find each row's mean, find its scale, and apply both."""

from amaranth import Cat, Module, Mux, Signal, Value

from tiercel.executors.kv260.cores import (
    NORMALIZE,
    NORMALIZE_COUNT_BITS,
    NORMALIZE_INPUT_BITS,
    NORMALIZE_OUTPUT_BITS,
    NORMALIZE_ROWS,
    NORMALIZE_SCALE_BITS,
)
from tiercel_hw.core import Core
from tiercel_hw.dataflow import Dataflow, joined

_SUM_BITS = NORMALIZE_COUNT_BITS + NORMALIZE_INPUT_BITS
_DIVIDEND_BITS = NORMALIZE_COUNT_BITS + NORMALIZE_SCALE_BITS
_SHIFT = NORMALIZE_SCALE_BITS - NORMALIZE_OUTPUT_BITS
_SUMMING = 2  # the stage whose values are summed
_QUEUE = 16


class NormalizeCore(Core):
    """It stores no points, so the packet repeats them, and the rows go side by side."""

    layout = NORMALIZE

    def build(self, m: Module) -> None:
        source, sink, count = self.inputs["data"], self.outputs["data"], self.registers["count"]
        flow, taking = Dataflow(m), source.valid & source.ready
        has_mean, has_scale, listening = Signal(), Signal(), Signal()
        left = Signal.like(count)
        ending = taking & (left == 1)
        summing = flow.arrival(taking, _SUMMING)
        summed = flow.arrival(ending & ~has_scale, _SUMMING + 1)
        divided = flow.arrival(summed, _DIVIDEND_BITS + 1)

        with m.If(self.start | divided):
            m.d.sync += listening.eq(1), left.eq(count)
            m.d.sync += has_mean.eq(divided), has_scale.eq(divided & has_mean)
        with m.Elif(taking):
            m.d.sync += listening.eq(~ending), left.eq(left - 1)

        normalized = []
        for row in range(NORMALIZE_ROWS):
            mean, scale = Signal(NORMALIZE_INPUT_BITS), Signal(NORMALIZE_SCALE_BITS + 1)
            m.d.comb += self.registers[f"mean_{row}"].eq(mean)
            m.d.comb += self.registers[f"scale_low_{row}"].eq(scale)
            m.d.comb += self.registers[f"scale_high_{row}"].eq(scale[32:])

            value = source.payload.data.word_select(row, 32)[:NORMALIZE_INPUT_BITS]
            centred = flow.input(value) - mean
            size, total = flow.step(abs, centred).at(_SUMMING), Signal(_SUM_BITS)
            dividend = Mux(has_mean, count.shift_left(NORMALIZE_SCALE_BITS), total)
            quotient = _serial_quotient(m, summed, dividend, Mux(has_mean, total, count))
            with m.If(self.start):
                m.d.sync += mean.eq(0), total.eq(count[1:])  # which rounds the mean
            with m.Elif(divided & ~has_mean):
                m.d.sync += mean.eq(quotient), total.eq(0)
            with m.Elif(summing):
                m.d.sync += total.eq(total + size)
            with m.If(divided):  # a row with under half a step of spread gets the scale 0
                m.d.sync += scale.eq(Mux(quotient[len(scale) :].any(), 0, quotient))
            normalized.append(((centred * scale >> _SHIFT - 1) + 1)[1:33])

        result = joined([*normalized, flow.input(left == 1)])
        room, results = flow.outlet(taking & has_scale, result, _QUEUE)
        flow.finish()
        m.d.comb += source.ready.eq(listening & room), results.ready.eq(sink.ready)
        m.d.comb += sink.payload.eq(results.payload), sink.valid.eq(results.valid)


def _serial_quotient(m: Module, load: Value, dividend: Value, divisor: Value) -> Signal:
    """Valid `_DIVIDEND_BITS + 1` cycles after `load`, for one cycle. All ones if `divisor` is 0."""
    digits = Signal(_DIVIDEND_BITS, reset_less=True)
    remainder, held = (Signal(_SUM_BITS, reset_less=True) for _ in range(2))
    shifted = Cat(digits[-1], remainder)
    reduced = shifted - held
    with m.If(load):
        m.d.sync += digits.eq(dividend), remainder.eq(0), held.eq(divisor)
    with m.Else():
        m.d.sync += digits.eq(Cat(~reduced[-1], digits))
        m.d.sync += remainder.eq(Mux(reduced[-1], shifted, reduced))
    return digits
