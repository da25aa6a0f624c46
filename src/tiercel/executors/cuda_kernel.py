"""The decorator for CUDA kernels. Import this only once `open_cuda` has succeeded."""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import cuda

from tiercel.executors.cuda_device import simulating

Signature: TypeAlias = tuple[Any, ...]  # the Numba type of each argument

type_of: Callable[[object], Any] = numba.typeof

KERNELS: list["CudaKernel"] = []  # of the modules imported so far

# numba-cuda 0.30 looks up this alias when it first compiles, and NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))  # noqa: PLW0108


class CudaKernel:
    """Runs only with a declared signature, so what the tests compile is what a GPU is given."""

    def __init__(
        self,
        function: Callable[..., None],
        signatures: tuple[Signature, ...],
        options: dict[str, Any],
    ) -> None:
        self.function, self.signatures = function, signatures
        # There is nothing to link, and without LTO a GPU runs the very PTX that the tests read.
        self.options = {} if simulating() else {"lto": False, **options}
        self.name = f"{function.__module__}.{function.__name__}"
        self._compiled: dict[Signature, Any] = {}
        self._by_kinds: dict[tuple[object, ...], Any] = {}
        self._lock = threading.Lock()

    def compiled_for(self, arguments: tuple[Any, ...]) -> Any:
        """Numba's dispatcher, compiled on first use."""
        # Typing every argument takes longer than a launch: on a GPU, do it once for each kind.
        kinds = tuple(map(_kind, arguments))
        if kinds not in self._by_kinds or simulating():
            self._by_kinds[kinds] = self._compile(self._signature_of(arguments))
        return self._by_kinds[kinds]

    def _signature_of(self, arguments: tuple[Any, ...]) -> Signature:
        if any(type(each) is np.ndarray for each in arguments):
            raise TypeError(f"{self.name} was given an array in host memory")
        signature = tuple(map(type_of, arguments))
        if signature not in self.signatures:
            raise TypeError(f"{self.name} is not declared for {signature}")
        return signature

    def _compile(self, signature: Signature) -> Any:
        with self._lock:
            if signature not in self._compiled:
                self._compiled[signature] = cuda.jit(signature, **self.options)(self.function)
            return self._compiled[signature]


def cuda_kernel(
    *signatures: Signature, max_registers: int | None = None
) -> Callable[[Callable[..., None]], CudaKernel]:
    """Declare a kernel. It may use no doubles, which a Jetson computes 32 times slower."""

    def declare(function: Callable[..., None]) -> CudaKernel:
        KERNELS.append(CudaKernel(function, signatures, {"max_registers": max_registers}))
        return KERNELS[-1]

    return declare


def _kind(argument: Any) -> object:
    if isinstance(argument, tuple):
        return type(argument), len(argument)
    return getattr(argument, "_numba_type_", None) or type(argument)
