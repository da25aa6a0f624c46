"""Open the GPU for Numba's kernels, or say what is missing."""

import functools
import importlib.util
import os
from collections.abc import Collection

from tiercel.errors import DeviceError, ExecutorError
from tiercel.executors.cuda_driver import Gpu, dotted, find_gpu

INSTALL_EXTRA = "pip install '.[cuda]' in Tiercel's checkout"
_MIB = 2**20


def simulating() -> bool:
    """Whether Numba's simulator stands in for the GPU. It must be asked for before any import."""
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")


def has_extra() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


@functools.cache
def open_cuda() -> str:
    """Describe the device, once kernels are known to compile for it and it has a context."""
    if not has_extra():
        raise ExecutorError(f"numba-cuda is not installed: {INSTALL_EXTRA}")
    if simulating():
        return "Numba's CUDA simulator, not a GPU"
    gpu = find_gpu()
    compiler, capabilities = find_compiler()
    check_versions(gpu, compiler, capabilities)
    from numba import cuda

    try:
        cuda.current_context()
    except Exception as error:
        raise ExecutorError(f"{gpu.name} cannot be opened: {error}") from error
    return f"{gpu}; compiler of CUDA {dotted(compiler)}"


def find_compiler() -> tuple[tuple[int, int], Collection[tuple[int, int]]]:
    """The CUDA toolkit's version, and the compute capabilities that it compiles for."""
    try:
        from numba.cuda.cudadrv import nvrtc, nvvm, runtime

        nvvm.NVVM()
        nvvm.LibDevice()
        return runtime.get_version(), nvrtc.get_supported_ccs()
    except Exception as error:
        reason = " ".join(str(error).split())
        raise ExecutorError(
            f"CUDA's compiler does not load ({reason}): {INSTALL_EXTRA}, or set CUDA_HOME to "
            "a CUDA toolkit"
        ) from error


def check_versions(
    gpu: Gpu, compiler: tuple[int, int], capabilities: Collection[tuple[int, int]]
) -> None:
    # Within a major version, machine code from a newer compiler runs on an older driver.
    if gpu.driver_cuda[0] < compiler[0]:
        raise ExecutorError(
            f"the NVIDIA driver runs CUDA {dotted(gpu.driver_cuda)} at most, but the compiler is "
            f"CUDA {dotted(compiler)}: update the driver, or install 'numba-cuda[cu12]' in a "
            "fresh environment if the driver runs CUDA 12"
        )
    if gpu.capability < min(capabilities):
        raise ExecutorError(
            f"{gpu.name} has compute capability {dotted(gpu.capability)}, and CUDA "
            f"{dotted(compiler)} needs {dotted(min(capabilities))}: install an older CUDA"
        )


def check_memory(needed: int, free: float, purpose: str) -> None:
    if needed > free:
        raise DeviceError(
            f"{purpose} needs {needed / _MIB:.0f} MiB of GPU memory and {free / _MIB:.0f} MiB are "
            "free: use smaller inputs, or end other programs that use the GPU"
        )


def device_fault(purpose: str, error: Exception) -> DeviceError:
    reason = " ".join(str(error).split())
    return DeviceError(
        f"the GPU failed during {purpose} ({type(error).__name__}: {reason}): restart the "
        "process, and run `tiercel doctor` if it happens again"
    )
