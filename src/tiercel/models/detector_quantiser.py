"""Quantise an ONNX detector's convolutions to int8, with ONNX Runtime's own tool."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import onnx
from onnx import version_converter
from onnxruntime import quantization

from tiercel.models.errors import ModelError
from tiercel.models.model import Array
from tiercel.models.sessions import reason

_PER_CHANNEL_OPSET = 13
_QUANTISED = {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger"}


def quantise_detector(
    source: Path, inputs: Iterable[Mapping[str, Array]], out: Path, metadata: Mapping[str, str]
) -> None:
    """Calibrate on `inputs`. `metadata` is added, and all that decodes boxes stays in float."""
    try:
        with _quiet(), tempfile.TemporaryDirectory() as folder:
            model = _with_per_channel_scales(onnx.load(source))
            own = {entry.key: entry.value for entry in model.metadata_props}
            onnx.helper.set_model_props(model, {**own, **metadata})
            body = _body(model.graph, source)
            draft = Path(folder) / "named.onnx"
            onnx.save(model, draft)
            quantization.quantize_static(
                draft,
                out,
                _Reader(inputs),
                quant_format=quantization.QuantFormat.QDQ,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                per_channel=True,
                reduce_range=True,  # 7-bit weights cannot saturate an x86 CPU without VNNI
                nodes_to_quantize=body,
            )
    except (ModelError, OSError):
        raise
    except Exception as error:  # noqa: BLE001 - the tool raises whatever a graph leads it to
        raise ModelError(f"cannot quantise {source}: {reason(error)}") from None


def learned_convolutions(graph: onnx.GraphProto) -> set[str]:
    """Their outputs. YOLOv8 decodes boxes by one more, to a single channel and with no bias."""
    one_row = {each.name for each in graph.initializer if each.dims[:1] == [1]}
    return {
        node.output[0]
        for node in graph.node
        if node.op_type == "Conv" and not (len(node.input) == 2 and node.input[1] in one_row)
    }


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Iterable[Mapping[str, Array]]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> Mapping[str, Array] | None:
        return next(self._inputs, None)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The tool prints, and logs advice that is for its own users."""
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _with_per_channel_scales(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if opset >= _PER_CHANNEL_OPSET:
        return model
    converted = version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    onnx.helper.set_model_props(converted, {each.key: each.value for each in model.metadata_props})
    return converted


def _body(graph: onnx.GraphProto, source: Path) -> list[str]:
    """Name every node, and list those before the last convolutions.

    After them one tensor holds both pixels and probabilities, which no single scale can serve.
    """
    if any(node.op_type in _QUANTISED for node in graph.node):
        raise ModelError(f"{source} is quantised already")
    learned = learned_convolutions(graph)
    decoded, body = {each.name for each in graph.output}, []
    for index, node in reversed(list(enumerate(graph.node))):
        node.name = f"{node.op_type}_{index}"
        if decoded.isdisjoint(node.output):
            body.append(node)
        elif learned.isdisjoint(node.output):
            decoded.update(node.input)
    if not any(node.op_type == "Conv" for node in body):
        raise ModelError(f"{source} has no convolutions to quantise")
    return [node.name for node in body]
