"""The network on ONNX Runtime's CPU provider."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from tiercel.detection.free_size import with_free_size
from tiercel.detection.network import Port, Tensors
from tiercel.errors import TiercelError
from tiercel.models.errors import ModelError
from tiercel.models.sessions import open_session, reason

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(bool)": np.bool_,
}


class CpuNetwork:
    """A `Network`."""

    def __init__(self, model: Path | bytes, threads: int | None) -> None:
        self._model, self._threads = model, threads
        self._session = self._open()
        self._output_names = [each.name for each in self._session.get_outputs()]
        if not all(each.type.startswith("tensor") for each in self._session.get_outputs()):
            raise ModelError("the model returns sequences or maps, where a detector has tensors")
        self.inputs = [_port(each) for each in self._session.get_inputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, inputs: Tensors) -> Tensors:
        try:
            outputs = self._session.run(self._output_names, inputs)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise self._failure(error) from error
        return dict(zip(self._output_names, outputs, strict=True))

    def with_free_size(self, axes: Sequence[int]) -> "CpuNetwork":
        graph = self._model if isinstance(self._model, bytes) else self._model.read_bytes()
        return type(self)(with_free_size(graph, axes), self._threads)

    def _open(self) -> onnxruntime.InferenceSession:
        return open_session(self._model, self._threads)

    def _failure(self, error: Exception) -> TiercelError:
        return ModelError(f"the network failed: {reason(error)}")


def _port(declared: Any) -> Port:
    if declared.type not in _TYPES:
        raise ModelError(f"its input {declared.name!r} is a {declared.type}, which is unsupported")
    shape = tuple(side if isinstance(side, int) and side > 0 else None for side in declared.shape)
    return Port(declared.name, shape, np.dtype(_TYPES[declared.type]))
