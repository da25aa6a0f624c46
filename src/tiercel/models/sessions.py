"""The one place that configures ONNX Runtime's sessions."""

import os
import re
from pathlib import Path

import onnxruntime

from tiercel.executors.threads import thread_count
from tiercel.models.errors import ModelError, one_line

CPU_PROVIDER = "CPUExecutionProvider"

_NOT_ONNX = "it is not ONNX, or is cut short, or is a Git LFS pointer in place of the file"
_FATAL_ONLY = 4  # every lesser error also arrives as an exception
# What precedes the reason: a status code, the path again, and a place in the C++ source.
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|/\S+\.(?:cc|h):\d+ .*?\) "
)


def open_session(
    model: bytes | Path,
    threads: int | None = None,
    provider: str | tuple[str, dict[str, str]] = CPU_PROVIDER,
    *,
    record_placement: bool = False,
    simplified: Path | None = None,
) -> onnxruntime.InferenceSession:
    """Load an ONNX graph. One given as bytes may not refer to other files.

    `simplified` is written with the graph in standard operators, with its constants folded.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or thread_count()
    options.log_severity_level = _FATAL_ONLY
    # A spinning pool would take the cores that other nodes need between frames.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if record_placement:  # of each operator on a provider
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    spared = []
    if simplified:
        spared = ["SliceConcatToSpaceToDepthFusion"]  # so that every release gives one form
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(simplified)
    if isinstance(model, bytes):
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
    try:
        return onnxruntime.InferenceSession(
            model, options, providers=[provider], enable_fallback=False, disabled_optimizers=spared
        )
    except Exception as error:  # noqa: BLE001 - its error classes share no narrower base
        name = "the network" if isinstance(model, bytes) else model
        cause = reason(error).replace("Protobuf parsing failed.", _NOT_ONNX)
        raise ModelError(f"cannot load {name}: {cause}") from None


def reason(error: Exception) -> str:
    """What ONNX Runtime says went wrong, in one line."""
    return one_line(Exception(_PREAMBLE.sub("", str(error))))
