"""Part an ONNX detector into a body for the DPU, up to its last convolutions, and a CPU's tail."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx.utils import Extractor

from tiercel.errors import SettingError
from tiercel.models.detector_quantiser import learned_convolutions
from tiercel.models.dpu_lowering import Body, Levels, Lowering
from tiercel.models.errors import ModelError
from tiercel.models.graph import require
from tiercel.models.sessions import open_session, reason


class Parts(NamedTuple):
    """The tail takes each of the body's outputs, under the ONNX name that `body.outputs` gives."""

    body: Body
    tail: bytes
    metadata: dict[str, str]


def part_detector(path: Path, size: tuple[int, int], levels: Levels) -> Parts:
    """For pictures of that width and height. `ModelError` names what the DPU cannot run."""
    try:
        model = onnx.load(path)
        metadata = {each.key: each.value for each in model.metadata_props}
        model = _simplified(model, size)
        body, ends = _body(model.graph)
        lowered = Lowering(model.graph, size, levels).lower(body, ends)
        tail = Extractor(model).extract_model(ends, [each.name for each in model.graph.output])
    except SettingError as error:
        raise ModelError(f"{path} does not suit the KV260: {error}") from None
    except (ModelError, OSError):
        raise
    except Exception as error:  # noqa: BLE001 - onnx raises whatever a graph leads it to
        raise ModelError(f"cannot part {path} for the DPU: {reason(error)}") from None
    return Parts(lowered, tail.SerializeToString(), metadata)


def _simplified(model: onnx.ModelProto, size: tuple[int, int]) -> onnx.ModelProto:
    """At a fixed size all shape arithmetic folds away, as do batch norms."""
    constants = {each.name for each in model.graph.initializer}
    picture, *others = (each for each in model.graph.input if each.name not in constants)
    tensor = picture.type.tensor_type
    plain = tensor.elem_type == onnx.TensorProto.FLOAT and tensor.shape.dim[1].dim_value in (0, 3)
    plain &= not others and tensor.shape.dim[0].dim_value <= 1
    require(plain, "export it for one float32 colour picture, with channels first")
    for side, length in zip(tensor.shape.dim, (1, 3, *size[::-1]), strict=True):
        side.dim_value = length
    del model.graph.value_info[:]
    with tempfile.TemporaryDirectory() as folder:
        simplified = Path(folder) / "simplified.onnx"
        open_session(model.SerializeToString(), simplified=simplified)
        return onnx.shape_inference.infer_shapes(onnx.load(simplified))


def _body(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], list[str]]:
    """Every convolution with all that it depends on, and those of their maps that the rest read."""
    wanted = learned_convolutions(graph)
    body: list[onnx.NodeProto] = []
    require(wanted, "it has no float convolutions")
    read = {each.name for each in graph.output}
    for node in reversed(graph.node):
        if wanted.isdisjoint(node.output):
            read.update(node.input)
        else:
            wanted.update(filter(None, node.input))
            body.insert(0, node)
    require(graph.input[0].name not in read, "it reads the picture again after its convolutions")
    return body, [name for node in body for name in node.output if name in read]
