"""The vector operations that only the tracker's kernels need."""

# mypy: allow-untyped-calls

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from tiercel.executors.lanes import Values, with_lanes
from tiercel.executors.simd import LANES, Emitted, call_llvm, floats, intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS, _LONGS = ir.VectorType(_INT32, LANES), ir.VectorType(_INT64, LANES)


class _LongsType(types.Type):
    """Eight bytes in each lane."""


_longs = _LongsType("longs")


@register_model(_LongsType)
class _LongsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, longs: _LongsType) -> None:
        super().__init__(manager, longs, _LONGS)


def _elementwise(name: str) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"{name}.v{LANES}f32", *values)

    return intrinsic(lambda _context, _values: (floats(floats), generate))


@with_lanes(_elementwise("fabs"))
def absolute(values: Values) -> Values:
    return abs(values)


@with_lanes(_elementwise("floor"))
def floor(values: Values) -> Values:
    return np.float32(math.floor(values))


@with_lanes(_elementwise("sqrt"))
def square_root(values: Values) -> Values:
    return np.float32(math.sqrt(values))


def _in_all_lanes(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(_LONGS(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, _WORDS([0] * LANES))


def _gather(bits: int) -> Any:
    """(bytes, first, rows, row step, columns, column step) -> a little-endian word from each."""
    word = ir.IntType(bits)
    words = ir.VectorType(word, LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, first, *axes = values
        data = context.make_array(signature.args[0])(context, builder, array).data
        places = _in_all_lanes(builder, builder.ptrtoint(builder.gep(data, [first]), _INT64))
        for indices, step in (axes[:2], axes[2:]):
            whole = builder.sext(builder.fptosi(indices, _WORDS), _LONGS)
            places = builder.add(places, builder.mul(whole, _in_all_lanes(builder, step)))
        # Through memory: taking addresses out of a register one by one is slower.
        table = cgutils.alloca_once(builder, _LONGS)
        builder.store(places, table)
        gathered = words(ir.Undefined)
        for lane in map(_INT32, range(LANES)):
            entry = builder.gep(builder.bitcast(table, _INT64.as_pointer()), [lane])
            address = builder.inttoptr(
                builder.load_atomic(entry, "monotonic", 8), word.as_pointer()
            )
            gathered = builder.insert_element(gathered, builder.load(address, align=1), lane)
        return builder.zext(gathered, _LONGS)

    def declare(_context: Any, array: Any, _a: Any, _b: Any, _c: Any, _d: Any, _e: Any) -> Emitted:
        axis = floats, types.int64
        return _longs(array, types.int64, *axis, *axis), generate

    return intrinsic(declare)


gather_byte, gather_word = _gather(8), _gather(64)


@intrinsic
def byte_of(_context: Any, _words: Any, _first: Any, _further: Any) -> Emitted:
    """Byte `first + further` of each word, for `further` up to 3."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first, further = (_in_all_lanes(builder, builder.shl(v, _INT64(3))) for v in values[1:])
        half = builder.trunc(builder.lshr(values[0], first), _WORDS)
        byte = builder.lshr(half, builder.trunc(further, _WORDS))
        return builder.sitofp(builder.and_(byte, _WORDS([255] * LANES)), _FLOATS)

    return floats(_longs, types.int64, types.int64), generate


@intrinsic
def word_at(_context: Any, array: Any, _first: Any) -> Emitted:
    """Four bytes from any offset, as one little-endian word."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), _INT32.as_pointer())
        return builder.load(address, align=1)

    return types.uint32(array, types.int64), generate
