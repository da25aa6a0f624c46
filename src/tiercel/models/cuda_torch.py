"""Open the GPU for PyTorch, or say what is missing."""

import functools
import importlib.util

from tiercel.errors import ExecutorError
from tiercel.executors.cuda_device import INSTALL_EXTRA, simulating
from tiercel.executors.cuda_driver import dotted, find_gpu


@functools.cache
def open_torch() -> str:
    """The name of PyTorch's device. Beside Numba's simulator, the CPU stands in for the GPU."""
    gpu = None if simulating() else find_gpu()
    if importlib.util.find_spec("torch") is None:
        raise ExecutorError(f"PyTorch is not installed: {INSTALL_EXTRA}")
    try:
        import torch
    except (ImportError, OSError) as error:
        raise ExecutorError(f"PyTorch does not load ({error}): {INSTALL_EXTRA}") from error
    if gpu is None:
        return "cpu"
    if not torch.cuda.is_available():
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
        raise ExecutorError(
            f"PyTorch {torch.__version__} is built for {build} and cannot use {gpu.name}: install "
            f"a build for CUDA {dotted(gpu.driver_cuda)} or earlier (on a Jetson, JetPack's)"
        )
    return "cuda"
