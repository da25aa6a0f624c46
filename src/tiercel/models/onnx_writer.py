"""Write an ONNX graph without the `onnx` package, which running a model must not need.

The numbers are those of the fields in onnx.proto.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators

_IR_VERSION = 8
_OPSETS = {"": 17, RUNTIME_DOMAIN: 1}
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_ONE_INTEGER, _INTEGERS = 2, 7  # kinds of attribute

Message = list[bytes]  # pieces, joined only once so that large weights are not copied often


class OnnxWriter:
    """Collects nodes. Each method returns the name of the value that it adds."""

    def __init__(self, name: str) -> None:
        self._graph = _field(2, name)
        self._count = 0

    def add_input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> str:
        self._graph += _field(11, _value_info(name, dtype, shape))
        return name

    def add_output(
        self, name: str, source: str, dtype: DTypeLike, shape: Sequence[int | str]
    ) -> str:
        self._graph += _field(1, _field(1, source) + _field(2, name) + _field(4, "Identity"))
        self._graph += _field(12, _value_info(name, dtype, shape))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        array, name = np.asarray(values, dtype), self._new_name("constant")
        tensor = _repeated(1, array.shape) + _field(2, _ELEMENT_TYPES[array.dtype.name])
        self._graph += _field(5, tensor + _field(8, name) + _field(9, [array.tobytes()]))
        return name

    def node(
        self, op: str, *inputs: str, domain: str = "", **attributes: int | Sequence[int]
    ) -> str:
        name = self._new_name(op)
        node = _repeated(1, inputs) + _field(2, name) + _field(3, name)
        node += _field(4, op) + _field(7, domain)
        for key, value in attributes.items():
            if isinstance(value, int):
                node += _field(5, _field(1, key) + _field(3, value) + _field(20, _ONE_INTEGER))
            else:
                node += _field(5, _field(1, key) + _repeated(8, value) + _field(20, _INTEGERS))
        self._graph += _field(1, node)
        return name

    def to_bytes(self) -> bytes:
        model = _field(1, _IR_VERSION) + _field(2, "tiercel") + _field(7, self._graph)
        for domain, version in _OPSETS.items():
            model += _field(8, _field(1, domain) + _field(2, version))
        return b"".join(model)

    def _new_name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}:{self._count}"  # no layer's name has a colon


def _value_info(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Message:
    sides = [_field(1 if isinstance(side, int) else 2, side) for side in shape]
    tensor = _field(1, _ELEMENT_TYPES[np.dtype(dtype).name]) + _field(2, _repeated(1, sides))
    return _field(1, name) + _field(2, _field(1, tensor))


def _repeated(number: int, values: Sequence[int | str | Message]) -> Message:
    return [piece for value in values for piece in _field(number, value)]


def _field(number: int, value: int | str | Message) -> Message:
    if isinstance(value, int):
        return [varint(number << 3) + varint(value)]
    pieces = [value.encode()] if isinstance(value, str) else value
    return [varint(number << 3 | 2) + varint(sum(map(len, pieces))), *pieces]


def varint(value: int) -> bytes:
    """Seven bits a byte, lowest first. No such field of ours is negative."""
    rest, low = divmod(value, 128)
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])
