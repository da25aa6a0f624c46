"""One queue of GPU work with its memory. Import this only once `open_cuda` has succeeded."""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numba import cuda
from numba.cuda.core import config
from numba.cuda.cudadrv import driver
from numpy.typing import DTypeLike, NDArray

from tiercel.errors import TiercelError
from tiercel.executors.cuda_device import check_memory, device_fault, simulating
from tiercel.executors.cuda_kernel import CudaKernel

DeviceArray: TypeAlias = Any
Shape: TypeAlias = int | tuple[int, ...]

# The simulator starts a Python thread for each GPU thread, so it is given few.
BLOCK = 4 if simulating() else 256
_MOST_BLOCKS = 2 if simulating() else 2**31 - 1
_ONE_AT_A_TIME = threading.Lock() if simulating() else contextlib.nullcontext()

config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # small launches are intended


class Stream:
    """Copies and launches run in order, and only `wait` blocks. Use it inside `working()`."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        with self.working():
            self.queue = cuda.stream()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Give this thread the GPU's context, and turn any library's failure into `DeviceError`."""
        try:
            cuda.current_context()
            yield
        except TiercelError:
            raise
        except Exception as error:
            raise device_fault(self._purpose, error) from error

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        """An array that stays on the device."""
        try:
            array = cuda.device_array(shape, dtype, stream=self.queue)
        except driver.CudaAPIError:
            # Not asked beforehand: a Jetson counts the file cache that it would give up as used.
            size = int(np.prod(shape)) * np.dtype(dtype).itemsize
            check_memory(size, cuda.current_context().get_memory_info().free, self._purpose)
            raise
        self.clear(array)
        return array

    def clear(self, array: DeviceArray) -> None:
        driver.device_memset(_flat(array), 0, array.nbytes, self.queue)

    def launch(self, kernel: CudaKernel, blocks: Shape, threads: Shape, *arguments: Any) -> None:
        compiled = kernel.compiled_for(arguments)
        with _ONE_AT_A_TIME:
            compiled[blocks, threads, self.queue](*arguments)

    def launch_over(self, kernel: CudaKernel, count: int, *arguments: Any) -> None:
        """For a kernel that loops over `range(cuda.grid(1), count, cuda.gridsize(1))`."""
        if count:
            self.launch(kernel, min(math.ceil(count / BLOCK), _MOST_BLOCKS), BLOCK, *arguments)

    def wait(self) -> None:
        self.queue.synchronize()


class Mirror:
    """An array in pinned host memory and its twin on the device.

    Copies are queued: leave `host` alone from `upload` or `download` until the stream's `wait`.
    """

    def __init__(self, stream: Stream, shape: Shape, dtype: DTypeLike) -> None:
        self._queue = stream.queue
        self.device = stream.zeros(shape, dtype)
        self.host: NDArray[Any] = cuda.pinned_array(shape, dtype)
        self.host.fill(0)
        self._flat_device, self._flat_host = _flat(self.device), self.host.reshape(-1)

    def upload(self, rows: int | None = None) -> None:
        """Copy the first `rows` of the first axis, or all."""
        # The driver's own call: `copy_to_device` spends longer on checks than a small copy takes.
        if size := self.host[:rows].nbytes:
            driver.host_to_device(self._flat_device, self._flat_host, size, self._queue)

    def download(self, rows: int | None = None) -> None:
        if size := self.host[:rows].nbytes:
            driver.device_to_host(self._flat_host, self._flat_device, size, self._queue)


def _flat(array: DeviceArray) -> DeviceArray:
    return array if array.ndim == 1 else array.reshape(array.size)
