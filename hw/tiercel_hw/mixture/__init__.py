"""The Gaussian mixture core: pixels and their state stream in; masks and the new state, out."""

from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Module, Mux, Signal

from tiercel.executors.kv260.cores import MIXTURE
from tiercel.executors.kv260.layout import BEAT_BYTES
from tiercel.foreground.kv260_format import WORD_BITS, state_words
from tiercel.foreground.pixel_rule import MODES
from tiercel_hw.core import Core
from tiercel_hw.dataflow import Dataflow, Staged, joined, where
from tiercel_hw.mixture import rule
from tiercel_hw.regroup import Gather, Scatter
from tiercel_hw.streams import BEAT_BITS

_CHANNELS = 3, 1  # a grey pixel is a colour one whose green and red are 0
_STATE_WORDS = state_words(3), state_words(1)
_BEAT_WORDS = BEAT_BITS // WORD_BITS
_QUEUE = 64  # pixels: more than the pipeline holds when grey ones enter at full rate


class MixtureCore(Core):
    """The state's streams set the pace: 50 bytes for a colour pixel, and 30 for a grey one."""

    layout = MIXTURE

    def build(self, m: Module) -> None:
        c = SimpleNamespace(**self.registers)
        m.submodules.pixels = pixels = Scatter(8, (BEAT_BYTES,) * 2, _CHANNELS)
        m.submodules.states = states = Gather(WORD_BITS, (_BEAT_WORDS,) * 2, _STATE_WORDS)
        m.submodules.picture = picture = Gather(8, _CHANNELS, (BEAT_BYTES,) * 2)
        m.submodules.learned = learned = Scatter(WORD_BITS, _STATE_WORDS, (_BEAT_WORDS,) * 2)
        m.d.comb += [each.second.eq(c.grey) for each in (pixels, states, learned)]
        m.d.sync += picture.second.eq(c.grey | ~c.show_background)
        for name, sink in (("frame", pixels.i), ("state", states.i)):
            port = self.inputs[name]
            m.d.comb += sink.payload.eq(port.payload.data), sink.valid.eq(port.valid)
            m.d.comb += port.ready.eq(sink.ready)
        self._send(m, "frame", picture.o)
        self._send(m, "state", learned.o)

        flow, entering = Dataflow(m), Signal()
        result = _result(flow.input(states.o.payload), flow.input(pixels.o.payload), c)
        room, results = flow.outlet(entering, result, _QUEUE)
        flow.finish()
        m.d.comb += [
            entering.eq(pixels.o.valid & states.o.valid & room),
            pixels.o.ready.eq(entering),
            states.o.ready.eq(entering),
            Cat(learned.i.payload, picture.i.payload).eq(results.payload),
            learned.i.valid.eq(results.valid & picture.i.ready),
            picture.i.valid.eq(results.valid & learned.i.ready),
            results.ready.eq(learned.i.ready & picture.i.ready),
        ]

    def _send(self, m: Module, name: str, source: Any) -> None:
        port, beats = self.outputs[name], self.registers[f"{name}_beats"]
        left = Signal.like(beats)
        m.d.comb += port.payload.eq(Cat(source.payload, left == 1)), port.valid.eq(source.valid)
        m.d.comb += source.ready.eq(port.ready)
        with m.If(self.start):
            m.d.sync += left.eq(beats)
        with m.Elif(port.valid & port.ready):
            m.d.sync += left.eq(left - 1)


def _result(state: Staged, levels: Staged, c: Any) -> Staged:
    """The new state, then the mask or the background."""
    words = [state[at : at + WORD_BITS] for at in range(0, len(state), WORD_BITS)]
    words[:MODES] = [state.flow.step(Mux, c.fresh, 0, weight) for weight in words[:MODES]]
    pixel = [levels[at : at + 8] for at in range(0, len(levels), 8)]
    modes, background = rule.update([rule.Mode(*words[at::MODES]) for at in range(MODES)], pixel, c)

    counted = rule.background_flags(modes, c)
    shadow = rule.in_shadow(modes, counted, pixel, c)
    mask = where(background, 0, where(shadow, c.shadow_value, 255))
    shown = state.flow.step(
        Mux, c.show_background, joined(rule.background_colour(modes, counted)), mask
    )
    return joined([*(word for field in zip(*modes, strict=True) for word in field), shown])
