"""The vector operations that only the initializer's kernels need, in target-neutral LLVM IR."""

# mypy: allow-untyped-calls

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from tiercel.executors.compile import INLINED
from tiercel.executors.simd import Emitted, call_llvm, intrinsic

RUN = 64  # pixels that are tested at once
# FAST's circle of radius 3, in order: one quarter, turned four times.
RING = tuple(
    (round(place.real), round(place.imag))
    for place in (step * 1j**turn for turn in range(4) for step in (3, 3 + 1j, 2 + 2j, 1 + 3j))
)
PEAK_RADIUS = 2

_BYTE, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_RUN = ir.VectorType(_BYTE, RUN)


def _pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(list(lanes)))


class _Runs:
    """Emits code on runs of pixels, given a call's first arguments: (flat image, index, width)."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._builder, self._width = builder, values[2]
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        self._first = builder.gep(data, [values[1]])
        self.least, self.most, self.excess = (
            functools.partial(call_llvm, builder, f"{name}.v{RUN}i8")
            for name in ("umin", "umax", "usub.sat")
        )

    def at(self, x: int, y: int) -> Any:
        builder = self._builder
        offset = builder.add(builder.mul(self._width, _INT64(y)), _INT64(x))
        address = builder.bitcast(builder.gep(self._first, [offset]), _RUN.as_pointer())
        return builder.load(address, align=1)


def _best_arc(ring: list[Any], worse: Callable[..., Any], better: Callable[..., Any]) -> Any:
    """The worst pixel of the best arc of nine. Two neighbouring arcs share eight pixels."""
    spans = [worse(ring[at], ring[at + 1]) for at in range(0, 16, 2)]
    for step in (1, 2):
        spans = [worse(spans[at], spans[(at + step) % 8]) for at in range(8)]
    ends = [better(ring[at - 1], ring[(at + 8) % 16]) for at in range(0, 16, 2)]
    return functools.reduce(better, map(worse, spans, ends))


@intrinsic
def score_corners(_context: Any, image: Any, _at: Any, _width: Any, scores: Any) -> Emitted:
    """For a run of pixels, store by how much nine in a row of the ring are brighter, or darker."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        runs = _Runs(context, builder, signature, values)
        centre, ring = runs.at(0, 0), [runs.at(*place) for place in RING]
        brighter = runs.excess(_best_arc(ring, runs.least, runs.most), centre)
        darker = runs.excess(centre, _best_arc(ring, runs.most, runs.least))
        data = context.make_array(scores)(context, builder, values[3]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), _RUN.as_pointer())
        builder.store(runs.most(brighter, darker), address, align=1)

    return types.void(image, types.int64, types.int64, scores), generate


@intrinsic
def peak_bits(_context: Any, scores: Any, _at: Any, _width: Any, _floor: Any) -> Emitted:
    """A bit for each score in a run that tops a floor and its neighbours; the first of equals."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        runs = _Runs(context, builder, signature, values)
        reach = range(-PEAK_RADIUS, PEAK_RADIUS + 1)
        square = [runs.at(x, y) for y in reach for x in reach]
        middle = len(square) // 2
        floor = builder.insert_element(_RUN(ir.Undefined), values[3], _INT32(0))
        before = functools.reduce(runs.most, square[:middle], _pick(builder, floor, [0] * RUN))
        after = functools.reduce(runs.most, square[middle + 1 :])
        tops = builder.icmp_unsigned(">", square[middle], before)
        holds = builder.icmp_unsigned(">=", square[middle], after)
        return builder.bitcast(builder.and_(tops, holds), _INT64)

    return types.int64(scores, types.int64, types.int64, types.uint8), generate


def comparisons(count: int, pairs: Sequence[Sequence[int]]) -> Callable[..., Any]:
    """Make a function of `count` bytes: a bit for each pair, set if its first is the less."""
    words = types.UniTuple(types.uint64, len(pairs) // 64)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(data, ir.VectorType(_BYTE, count).as_pointer())
        samples, packed = builder.load(address, align=1), []
        for start in range(0, len(pairs), 64):
            sides = zip(*pairs[start : start + 64], strict=True)
            less = builder.icmp_unsigned("<", *(_pick(builder, samples, side) for side in sides))
            packed.append(builder.bitcast(less, _INT64))
        return cgutils.pack_array(builder, packed)

    return intrinsic(lambda _context, samples: (words(samples), generate))


@intrinsic
def _count_ones(_context: Any, word: Any) -> Emitted:
    return types.int64(word), lambda _c, builder, _s, values: builder.ctpop(*values)


def count_ones(word: Any) -> int:
    """Of a 64-bit word."""
    return int(word).bit_count()


@overload(count_ones, jit_options=INLINED, strict=False, target="generic")
def _compile_count_ones(_word: Any) -> Callable[..., Any]:
    return lambda word: _count_ones(word)  # noqa: PLW0108 - it must be a plain function
