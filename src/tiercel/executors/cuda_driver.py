"""Ask NVIDIA's driver what GPU there is. This needs no Python package, and fails at once."""

import ctypes
import functools
from dataclasses import dataclass

from tiercel.errors import ExecutorError, NoHardwareError

_LIBRARY = "libcuda.so.1"
_NO_DEVICE = 34, 100  # of CUresult: a stub library, and no device
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""

    name: str
    capability: tuple[int, int]
    driver_cuda: tuple[int, int]  # the newest CUDA that the driver runs
    memory: int  # bytes

    def __str__(self) -> str:
        return (
            f"{self.name}, sm_{self.capability[0]}{self.capability[1]}, "
            f"{self.memory / 2**30:.0f} GiB, driver for CUDA {dotted(self.driver_cuda)}"
        )


@functools.cache
def find_gpu() -> Gpu:
    try:
        driver = ctypes.CDLL(_LIBRARY)
    except OSError:
        raise NoHardwareError(
            f"there is no NVIDIA driver ({_LIBRARY} is missing): install it, or JetPack on a "
            "Jetson; a container also needs --gpus all"
        ) from None

    def call(function: str, *arguments: object) -> None:
        if code := getattr(driver, function)(*arguments):
            text = ctypes.c_char_p()
            driver.cuGetErrorString(code, ctypes.byref(text))
            reason = text.value.decode() if text.value else f"error {code}"
            raise (NoHardwareError if code in _NO_DEVICE else ExecutorError)(
                f"the NVIDIA driver offers no GPU ({function}: {reason}): check nvidia-smi and "
                "CUDA_VISIBLE_DEVICES, and reboot if the driver was just updated"
            )

    def number(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        call(function, ctypes.byref(answer), *arguments)
        return answer.value

    call("cuInit", 0)
    device = number("cuDeviceGet", 0)
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    major = number("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
    minor = number("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
    version = divmod(number("cuDriverGetVersion") // 10, 100)
    return Gpu(name.value.decode(), (major, minor), version, memory.value)


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
