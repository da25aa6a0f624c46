"""Vector types for Numba, in target-neutral LLVM IR that becomes AVX-512, AVX2 or NEON.

Rules reach these through `lanes`. Each intrinsic takes Numba types and returns a signature with
the function that emits its code.
"""

# mypy: allow-untyped-calls
# ruff: noqa: PLW0108 - an overload must return a plain function, not an intrinsic

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from tiercel.executors.compile import INLINED

LANES = 16

Emitted: TypeAlias = tuple[Any, Callable[..., Any]]
# Callers pass values, not the types that the decorated function is given.
intrinsic: Callable[[Callable[..., Emitted]], Callable[..., Any]] = extending.intrinsic

_INT32 = ir.IntType(32)
_BYTE = ir.IntType(8)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(_INT32, LANES)
_ARITHMETIC_FLAGS = ("contract", "nnan", "ninf", "nsz")


class LaneType(types.Type):
    """A Numba type whose values are one LLVM register."""


floats, flags, offsets = LaneType("floats"), LaneType("flags"), LaneType("offsets")
_REGISTERS = {floats: _FLOATS, flags: ir.VectorType(ir.IntType(1), LANES), offsets: ir.IntType(64)}


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        super().__init__(manager, lane_type, _REGISTERS[lane_type])


def call_llvm(builder: Any, name: str, *values: Any, **options: Any) -> Any:
    """One of LLVM's own functions, whose result has the type of its first argument."""
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, values, **options)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(order))(order))


def _widened(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    """A scalar goes into every lane; a vector stays as it is."""
    if isinstance(value_type, LaneType):
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    vector = builder.insert_element(_FLOATS(ir.Undefined), scalar, _INT32(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def _on_lanes(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Emitted:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pairs = zip(operands, values, strict=True)
        return emit(builder, *(_widened(context, builder, *pair) for pair in pairs))

    return result(*operands), generate


def _on_memory(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Emitted:
    """For operands (array, offset, ...): `emit` gets the element's address and the rest."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(operands[0])(context, builder, values[0]).data
        return emit(builder, builder.gep(data, [values[1]]), *values[2:])

    return result(*operands), generate


def _read(builder: Any, address: Any, vector_type: Any) -> Any:
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _to_floats(builder: Any, unsigned: Any) -> Any:
    return builder.sitofp(builder.zext(unsigned, _INTEGERS), _FLOATS)


def _to_unsigned(builder: Any, vector: Any, bits: int) -> Any:
    return builder.trunc(builder.fptosi(vector, _INTEGERS), ir.VectorType(ir.IntType(bits), LANES))


def _define(
    operations: tuple[Any, ...], operand: LaneType, result: LaneType, emit: Callable[..., Any]
) -> None:
    @intrinsic
    def apply(_context: Any, left: Any, right: Any) -> Emitted:
        return _on_lanes(result, (left, right), emit)

    def choose(left: Any, right: Any) -> Callable[..., Any] | None:
        return (lambda a, b: apply(a, b)) if operand in (left, right) else None

    for operation in operations:
        overload(operation, jit_options=INLINED, strict=False)(choose)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_ARITHMETIC_FLAGS)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b, flags=("nnan", "nsz"))


_define((operator.add, operator.iadd), floats, floats, _arithmetic("fadd"))
_define((operator.sub, operator.isub), floats, floats, _arithmetic("fsub"))
_define((operator.mul, operator.imul), floats, floats, _arithmetic("fmul"))
_define((operator.truediv,), floats, floats, _arithmetic("fdiv"))
_define((operator.lt,), floats, flags, _comparison("<"))
_define((operator.le,), floats, flags, _comparison("<="))
_define((operator.gt,), floats, flags, _comparison(">"))
_define((operator.ge,), floats, flags, _comparison(">="))
_define((operator.eq,), floats, flags, _comparison("=="))
_define((operator.and_, operator.iand), flags, flags, ir.IRBuilder.and_)
_define((operator.or_, operator.ior), flags, flags, ir.IRBuilder.or_)


@intrinsic
def _invert(_context: Any, condition: Any) -> Emitted:
    return _on_lanes(flags, (condition,), ir.IRBuilder.not_)


@overload(operator.invert, jit_options=INLINED, strict=False)
def _compile_invert(condition: Any) -> Callable[..., Any] | None:
    return (lambda a: _invert(a)) if condition == flags else None


@intrinsic
def span(_context: Any, _first: Any) -> Emitted:
    """The `LANES` consecutive elements from an index on."""
    return offsets(types.int64), lambda _c, _b, _s, values: values[0]


@intrinsic
def _advance(_context: Any, _at: Any, _step: Any) -> Emitted:
    return offsets(offsets, types.int64), lambda _c, builder, _s, values: builder.add(*values)


@overload(operator.add, jit_options=INLINED, strict=False)
def _compile_advance(at: Any, _step: Any) -> Callable[..., Any] | None:
    return (lambda a, b: _advance(a, b)) if at == offsets else None


@intrinsic
def select(_context: Any, condition: Any, if_true: Any, if_false: Any) -> Emitted:
    return _on_lanes(floats, (condition, if_true, if_false), ir.IRBuilder.select)


@intrinsic
def broadcast(_context: Any, like: Any, value: Any) -> Emitted:
    return _on_lanes(floats, (like, value), lambda _builder, _like, vector: vector)


@intrinsic
def any_set(_context: Any, condition: Any) -> Emitted:
    def emit(builder: Any, vector: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(vector, bits), bits(0))

    return _on_lanes(types.boolean, (condition,), emit)


@intrinsic
def lane_sum(_context: Any, _values: Any) -> Emitted:
    def emit(builder: Any, vector: Any) -> Any:
        name = f"vector.reduce.fadd.v{LANES}f32"
        return call_llvm(builder, name, ir.FloatType()(-0.0), vector, fastmath=("reassoc",))

    return _on_lanes(types.float32, (floats,), emit)


@intrinsic
def load(_context: Any, array: Any, at: Any) -> Emitted:
    def emit(builder: Any, address: Any) -> Any:
        if array.dtype == types.float32:
            return _read(builder, address, _FLOATS)
        stored = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
        return _to_floats(builder, _read(builder, address, stored))

    return _on_memory(floats, (array, at), emit)


@intrinsic
def store(_context: Any, array: Any, at: Any, _value: Any) -> Emitted:
    def emit(builder: Any, address: Any, vector: Any) -> None:
        if array.dtype != types.float32:
            vector = _to_unsigned(builder, vector, array.dtype.bitwidth)
        _write(builder, address, vector)

    return _on_memory(types.void, (array, at, floats), emit)


@intrinsic
def load_bgr(_context: Any, array: Any, at: Any) -> Emitted:
    """Split `LANES` interleaved uint8 pixels into blue, green and red."""

    def emit(builder: Any, address: Any) -> Any:
        packed = _read(builder, address, ir.VectorType(_BYTE, 3 * LANES))
        orders = [list(range(channel, 3 * LANES, 3)) for channel in range(3)]
        planes = [_to_floats(builder, _shuffle(builder, packed, packed, each)) for each in orders]
        return cgutils.pack_array(builder, planes)

    return _on_memory(types.UniTuple(floats, 3), (array, at), emit)


@intrinsic
def store_bgr(_context: Any, array: Any, at: Any, _blue: Any, _green: Any, _red: Any) -> Emitted:
    def emit(builder: Any, address: Any, *planes: Any) -> None:
        blue, green, red = (_to_unsigned(builder, plane, 8) for plane in planes)
        both = list(range(2 * LANES))
        halves = _shuffle(builder, blue, green, both), _shuffle(builder, red, red, both)
        order = [channel * LANES + lane for lane in range(LANES) for channel in range(3)]
        _write(builder, address, _shuffle(builder, *halves, order))

    return _on_memory(types.void, (array, at, floats, floats, floats), emit)


@intrinsic
def prefetch(_context: Any, array: Any, _index: Any) -> Emitted:
    """Start fetching an element's cache line. An index past the end is harmless."""

    def emit(builder: Any, address: Any) -> None:
        pointer = _BYTE.as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, keep_close, data_cache = _INT32(0), _INT32(3), _INT32(1)
        target = builder.bitcast(address, pointer)
        builder.call(function, [target, for_reading, keep_close, data_cache])

    return _on_memory(types.void, (array, types.int64), emit)
