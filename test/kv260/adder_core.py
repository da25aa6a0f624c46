"""The smallest core that uses all of the base: it adds two streams and a constant, bytewise."""

from amaranth import Cat

from tiercel.executors.kv260.board import import_pynq
from tiercel.executors.kv260.layout import BEAT_BYTES, CoreLayout, Dma, Register
from tiercel_hw.core import Core

ADDER = CoreLayout(
    "adder",
    slot=7,
    version=3,
    dmas=(Dma("left"), Dma("right", receives=False)),
    registers=(Register("constant", 8), Register("beats", result=True)),
)


class AdderCore(Core):
    layout = ADDER

    def build(self, m):
        left, right, out = self.inputs["left"], self.inputs["right"], self.outputs["left"]
        constant, beats = self.registers["constant"], self.registers["beats"]
        sums = (
            left.payload.data.word_select(i, 8) + right.payload.data.word_select(i, 8) + constant
            for i in range(BEAT_BYTES)
        )
        moving = out.valid & out.ready
        m.d.comb += [
            out.valid.eq(left.valid & right.valid),
            out.payload.data.eq(Cat(each[:8] for each in sums)),
            out.payload.last.eq(left.payload.last),
            left.ready.eq(moving),
            right.ready.eq(moving),
        ]
        m.d.sync += beats.eq(beats + moving)
        with m.If(self.start):
            m.d.sync += beats.eq(0)


def adder_board():
    """A board of its own, which a test may break."""
    import_pynq("run `make setup`")
    from tiercel_hw.device import simulated_board

    return simulated_board([ADDER], lambda _: AdderCore)
