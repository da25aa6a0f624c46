"""The end of a pipeline that never stalls: its words gathered into beats, which may wait."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib.fifo import SyncFIFO

from tiercel_hw.dataflow import Staged
from tiercel_hw.streams import BEAT_BITS

_DEPTH = 16  # beats
_OWN_DELAY = 6  # cycles, at most, between the queue's level and stage 0 of the pipeline


def pack_words(m: Module, word: Staged, valid: Staged, last: Staged, output: Any) -> Signal:
    """Give each `valid` word to `output`; zeros complete the beat of the `last`.

    The pipeline may take an input only while the result, `room`, is high.
    """
    per_beat = BEAT_BITS // len(word)
    m.submodules.beats = beats = SyncFIFO(width=BEAT_BITS + 1, depth=_DEPTH)
    # These marks are reset, unlike the pipeline's own registers.
    marks = [Cat(valid.value, last.at(valid.stage))]
    for _ in range(word.stage - valid.stage):
        marks.append(Signal(2, name="marks"))
        m.d.sync += marks[-1].eq(marks[-2])
    arrived, ends = marks[-1]

    slots = [Signal(len(word), name=f"slot_{at}", reset_less=True) for at in range(per_beat)]
    filling, ended = Signal(range(per_beat)), Signal()
    m.d.sync += beats.w_en.eq(arrived & (ends | filling.all())), ended.eq(ends)
    with m.If(arrived):
        m.d.sync += filling.eq(filling + 1)
        with m.If(ends):
            m.d.sync += filling.eq(0)
        for at, slot in enumerate(slots):
            with m.If(filling == at):
                m.d.sync += slot.eq(word.value)
            with m.Elif(filling == 0):
                m.d.sync += slot.eq(0)
    m.d.comb += beats.w_data.eq(Cat(*slots, ended)), beats.r_en.eq(output.ready)
    m.d.comb += output.payload.eq(beats.r_data), output.valid.eq(beats.r_rdy)

    room, under_way = Signal(), -(-(word.stage + _OWN_DELAY) // per_beat) + 1
    m.d.sync += room.eq(beats.level < _DEPTH - under_way)
    return room
