"""Crop and pad: patches of any scale and angle, with a constant border, a pixel in each cycle.

A packet holds any number of patches. Each is a header, then one beat for each of its pixels, row by
row: the four frame pixels round that place, upper pair first, each in the low bytes of a word. The
core follows the places itself, puts the border in for what lies beyond the frame, and blends. The
patches' pixels come back in one run, each as a word with a high byte of 0.

The header's beats are the first place, a step across and a step down, each as x and y of 64 bits in
fixed point, and then `_SHAPE`. Unless a patch is `padded`, every pixel is taken as it was sent.
"""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data

from tiercel.executors.kv260.cores import (
    CROP,
    CROP_HEADER_BEATS,
    CROP_PLACE_BITS,
    CROP_WEIGHT_BITS,
)
from tiercel_hw.core import Core
from tiercel_hw.dataflow import Dataflow, Staged, where
from tiercel_hw.packing import pack_words

_WHOLE_BITS = 64 - CROP_PLACE_BITS  # of a place, in two's complement
_SHAPE = data.StructLayout(
    {"frame": data.ArrayLayout(32, 2), "columns": 16, "rows": 16, "border": 24, "padded": 1}
)


class CropCore(Core):
    """A job takes a cycle for each beat, and a fixed number more."""

    layout = CROP

    def build(self, m: Module) -> None:
        source, flow = self.inputs["data"], Dataflow(m)
        beat, taken = source.payload.data, source.valid & source.ready
        places, shape, is_pixel = _scan(m, beat, taken)

        beyond = [
            _beyond(flow.input(place)[CROP_PLACE_BITS:], flow.input(length[:_WHOLE_BITS]))
            for place, length in zip(places, shape.frame, strict=True)
        ]
        padded, border, words = map(flow.input, (shape.padded, shape.border, beat))
        corners = []
        for at in range(4):
            sides = beyond[0][at % 2], beyond[1][at // 2]
            outside = flow.step(lambda x, y, wanted: (x | y) & wanted, *sides, padded)
            corners.append(where(outside, border, words[32 * at : 32 * at + 24]))
        weight = slice(CROP_PLACE_BITS - CROP_WEIGHT_BITS, CROP_PLACE_BITS)
        across, down = (flow.input(place[weight]) for place in places)
        levels = [
            _bilinear([each[low : low + 8] for each in corners], across, down) for low in (0, 8, 16)
        ]
        pixel = flow.step(lambda *bytes_: Cat(*bytes_, *[0] * 8), *levels)
        marks = flow.input(taken & is_pixel), flow.input(source.payload.last)
        m.d.comb += source.ready.eq(pack_words(m, pixel, *marks, self.outputs["data"]))
        flow.finish()


def _scan(m: Module, beat: Any, taken: Any) -> tuple[list[Signal], Any, Any]:
    """The x and y of the beat that is on offer, its patch's shape, and whether it is a pixel."""
    expected = Signal(CROP_HEADER_BEATS + 1, init=1)  # a bit for each header beat, then pixels
    first, step_across, step_down, last_header, is_pixel = expected
    shape, offered = Signal(_SHAPE, reset_less=True), _SHAPE(beat[: _SHAPE.size])
    columns_left, rows_left = (Signal(16, name=name, reset_less=True) for name in ("x", "y"))
    row_ends = Signal(reset_less=True)
    with m.If(taken & ~is_pixel):
        m.d.sync += expected.eq(expected << 1), shape.eq(offered), rows_left.eq(offered.rows)
        m.d.sync += columns_left.eq(offered.columns), row_ends.eq(offered.columns == 1)
    with m.Elif(taken & row_ends):
        m.d.sync += columns_left.eq(shape.columns), row_ends.eq(shape.columns == 1)
        m.d.sync += rows_left.eq(rows_left - 1), expected.eq(Mux(rows_left == 1, 1, expected))
    with m.Elif(taken):
        m.d.sync += columns_left.eq(columns_left - 1), row_ends.eq(columns_left == 2)

    places = []
    for half in beat[:64], beat[64:]:
        place, next_row, across, down = (
            Signal(len(half), name=name, reset_less=True)
            for name in ("place", "next_row", "across", "down")
        )
        for header, register in (first, next_row), (step_across, across), (step_down, down):
            with m.If(header):
                m.d.sync += register.eq(half)
        with m.If(taken & (last_header | (is_pixel & row_ends))):
            m.d.sync += place.eq(next_row), next_row.eq(next_row + down)
        with m.Elif(taken):
            m.d.sync += place.eq(place + across)
        places.append(place)
    return places, shape, is_pixel


def _beyond(index: Staged, length: Staged) -> tuple[Staged, Staged]:
    """For the pixel and the next. Read without its sign, a negative index is a large one."""
    return index >= length, (index + 1)[:_WHOLE_BITS] >= length


def _bilinear(corners: Sequence[Staged], across: Staged, down: Staged) -> Staged:
    top, bottom = (_between(corners[at], corners[at + 1], across) for at in (0, 2))
    level = _between(top, bottom, down)
    return ((level >> 2 * CROP_WEIGHT_BITS - 1) + 1)[1:9]


def _between(first: Staged, second: Staged, share: Staged) -> Staged:
    """Exact: it gains the bits of `share`."""
    return ((first << len(share)) + (second - first) * share)[: len(first) + len(share)]
