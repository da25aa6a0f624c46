"""The network on ONNX Runtime's CUDA provider, which is never allowed to give way to the CPU."""

import functools
import re
from pathlib import Path

import onnxruntime
from onnxruntime.datasets import get_example

from tiercel.detection.cpu import CpuNetwork
from tiercel.errors import DeviceError, ExecutorError, TiercelError
from tiercel.executors.cuda_device import device_fault
from tiercel.executors.cuda_driver import dotted, find_gpu
from tiercel.models.errors import ModelError
from tiercel.models.sessions import CPU_PROVIDER, open_session, reason

PROVIDER = "CUDAExecutionProvider"
_OPTIONS = {
    "use_tf32": "0",  # its 10-bit products would not give the CPU's results
    "cudnn_conv_algo_search": "HEURISTIC",  # a full search stalls at each new shape of frame
    "arena_extend_strategy": "kSameAsRequested",  # a Jetson shares its memory with all else
}
_PURPOSE = "detection"
# Shape arithmetic and suppression belong on the CPU; these operators do not.
_HEAVY = re.compile("Conv|MatMul|Gemm|Attention")
_NO_MEMORY = re.compile("failed to allocate|out of memory|ALLOC_FAILED", re.IGNORECASE)
_FAULT = re.compile(r"(CUDA|CUDNN|CUDNN_FE|CUBLAS) (failure|error)")


class CudaNetwork(CpuNetwork):
    """A `Network`: the same session, on another provider."""

    def _open(self) -> onnxruntime.InferenceSession:
        return _open_on_gpu(self._model, self._threads)

    def _failure(self, error: Exception) -> TiercelError:
        return _as_device_error(error) or super()._failure(error)


@functools.cache
def open_provider() -> str:
    """Describe the provider once it has loaded a network, or say what is missing."""
    version = f"ONNX Runtime {onnxruntime.__version__}"
    if PROVIDER not in onnxruntime.get_available_providers():
        raise ExecutorError(
            f"{version} has no CUDA provider: pip uninstall onnxruntime, then pip install "
            "'onnxruntime-gpu[cuda,cudnn]', or NVIDIA's build on a Jetson"
        )
    gpu, built_for = find_gpu(), onnxruntime.cuda_version
    if built_for and int(built_for.partition(".")[0]) > gpu.driver_cuda[0]:
        raise ExecutorError(
            f"the NVIDIA driver runs CUDA {dotted(gpu.driver_cuda)} at most, but {version} needs "
            f"CUDA {built_for}: update the driver, or install a build for that CUDA"
        )
    onnxruntime.preload_dlls()  # the loader does not look where pip puts CUDA and cuDNN
    _open_on_gpu(Path(get_example("sigmoid.onnx")), 1)
    return f"{version} on {gpu}"


def _open_on_gpu(model: Path | bytes, threads: int | None) -> onnxruntime.InferenceSession:
    try:
        session = open_session(model, threads, (PROVIDER, _OPTIONS), record_placement=True)
    except ModelError as error:
        raise _as_device_error(error) or error from None
    if PROVIDER not in session.get_providers():
        raise ExecutorError(
            "ONNX Runtime's CUDA provider did not load, and gave way to the CPU: install the CUDA "
            "and cuDNN that it was built for, as pip install 'onnxruntime-gpu[cuda,cudnn]' does"
        )
    refuse_heavy_work_on_cpu(session)
    return session


def refuse_heavy_work_on_cpu(session: onnxruntime.InferenceSession) -> None:
    if not hasattr(session, "get_provider_graph_assignment_info"):  # before ONNX Runtime 1.24
        return
    operators = {
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name == CPU_PROVIDER
        for node in part.get_nodes()
    }
    if heavy := sorted(filter(_HEAVY.search, operators)):
        raise ExecutorError(
            f"ONNX Runtime's CUDA provider leaves this model's {', '.join(heavy)} to the CPU: "
            "use a float32 or float16 export, or set executor to cpu"
        )


def _as_device_error(error: Exception) -> DeviceError | None:
    if _NO_MEMORY.search(str(error)):
        return DeviceError(
            f"the GPU has too little memory for {_PURPOSE} ({reason(error)}): use a smaller "
            "model or input, or end other programs that use the GPU"
        )
    return device_fault(_PURPOSE, error) if _FAULT.search(str(error)) else None
