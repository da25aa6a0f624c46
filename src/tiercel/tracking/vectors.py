"""The vector operations that only the tracker's kernels need."""

# mypy: allow-untyped-calls

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tiercel.executors.simd import LANES, Emitted, floats, intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS, _LONGS = ir.VectorType(_INT32, LANES), ir.VectorType(_INT64, LANES)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, **options)


def _elementwise(name: str) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.{name}.v{LANES}f32", _FLOATS, *values)

    return intrinsic(lambda _context, _values: (floats(floats), generate))


absolute, floor, square_root = map(_elementwise, ("fabs", "floor", "sqrt"))


@intrinsic
def total(_context: Any, _values: Any) -> Emitted:
    """The sum of all lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(-0.0)
        return _call(builder, name, zero.type, zero, *values, fastmath=("reassoc",))

    return types.float32(floats), generate


def _in_all_lanes(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(_LONGS(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, _WORDS([0] * LANES))


def _gather(count: int) -> Any:
    """(array, first, rows, row step, columns, column step) -> `count` bytes from each place.

    Steps are in bytes. Three bytes are read as one word, so a fourth must follow them.
    """
    word = ir.IntType(8 if count == 1 else 32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, first, *axes = values
        data = context.make_array(signature.args[0])(context, builder, array).data
        places = _in_all_lanes(builder, builder.ptrtoint(builder.gep(data, [first]), _INT64))
        for indices, step in (axes[:2], axes[2:]):
            whole = builder.sext(builder.fptosi(indices, _WORDS), _LONGS)
            places = builder.add(places, builder.mul(whole, _in_all_lanes(builder, step)))
        words = _WORDS(ir.Undefined)
        for lane in map(_INT32, range(LANES)):
            address = builder.inttoptr(builder.extract_element(places, lane), word.as_pointer())
            value = builder.zext(builder.load(address, align=1), _INT32)
            words = builder.insert_element(words, value, lane)
        shifted = [builder.lshr(words, _WORDS([8 * byte] * LANES)) for byte in range(count)]
        masked = [builder.and_(each, _WORDS([255] * LANES)) for each in shifted]
        return cgutils.pack_array(builder, [builder.sitofp(each, _FLOATS) for each in masked])

    def declare(_context: Any, array: Any, _a: Any, _b: Any, _c: Any, _d: Any, _e: Any) -> Emitted:
        axis = floats, types.int64
        return types.UniTuple(floats, count)(array, types.int64, *axis, *axis), generate

    return intrinsic(declare)


gather_byte, gather_bgr = _gather(1), _gather(3)
