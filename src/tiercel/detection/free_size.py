"""Let an ONNX graph take pictures of any size, by editing the shapes that it declares.

The `onnx` package is not needed to run a model, so this works on Protocol Buffers' wire format.
"""

from collections.abc import Callable, Iterator, Sequence

from tiercel.models.errors import ModelError
from tiercel.models.onnx_writer import varint

# Field numbers, from onnx.proto.
_GRAPH = 7
_INPUT, _OUTPUT, _VALUE_INFO = 11, 12, 13
_TO_SHAPE = (2, 1, 2)  # from a value: its type, as a tensor, and that tensor's shape
_DIMENSION, _DIMENSION_NAME = 1, 2

_VARINT, _BYTES = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}

_Edit = Callable[[bytes], bytes | None]


def with_free_size(model: bytes, axes: Sequence[int]) -> bytes:
    """For a graph with one input. Its operators may still insist on the old size."""

    def freed(shape: bytes) -> bytes:
        return b"".join(
            _field(_DIMENSION, _field(_DIMENSION_NAME, b"side%d" % axis)) if axis in axes else whole
            for axis, (_, _, whole) in enumerate(_fields(shape))
        )

    def edit_graph(graph: bytes) -> bytes:
        graph = _edited(graph, (_VALUE_INFO,), lambda _: None)
        graph = _edited(graph, (_OUTPUT, *_TO_SHAPE), lambda _: None)
        return _edited(graph, (_INPUT, *_TO_SHAPE), freed)

    try:
        return _edited(model, (_GRAPH,), edit_graph)
    except (IndexError, KeyError):  # ONNX Runtime also loads a format of its own
        raise ModelError("it is not in ONNX's own format") from None


def _edited(message: bytes, path: Sequence[int], edit: _Edit) -> bytes:
    """Replace each message that `path` leads to; None removes it."""
    parts = []
    for number, content, whole in _fields(message):
        if number != path[0]:
            parts.append(whole)
        elif (new := _edited(content, path[1:], edit) if path[1:] else edit(content)) is not None:
            parts.append(_field(number, new))
    return b"".join(parts)


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, its content, and all its bytes."""
    end = 0
    while (start := end) < len(message):
        key, at = _read_varint(message, start)
        if key & 7 == _VARINT:
            _, end = _read_varint(message, at)
        elif key & 7 == _BYTES:
            length, at = _read_varint(message, at)
            end = at + length
        else:
            end = at + _FIXED_LENGTHS[key & 7]
        yield key >> 3, message[at:end], message[start:end]


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if message[at - 1] < 0x80:
            return value, at


def _field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | _BYTES) + varint(len(content)) + content
