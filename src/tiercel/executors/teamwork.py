"""The vocabulary of rules that a team shares out, such as the threads of one GPU block.

Each function's body is its meaning in Numba's CUDA simulator. Compiled for a GPU it is the
block's own instruction. Compiled for the CPU, a team has one member.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import cuda
from numba.cuda import libdevice
from numba.extending import overload
from numpy.typing import NDArray

from tiercel.executors.compile import INLINED

F = TypeVar("F", bound=Callable[..., Any])

_ADDING = threading.Lock()


def _compiled_as(cpu: Callable[..., Any], gpu: Callable[..., Any]) -> Callable[[F], F]:
    def register(function: F) -> F:
        overload(function, jit_options=INLINED, strict=False, target="cpu")(lambda *_: cpu)
        overload(function, jit_options=INLINED, strict=False, target="cuda")(lambda *_: gpu)
        return function

    return register


def _synchronise() -> None:
    cuda.syncthreads()


def _add(array: NDArray[Any], index: int, value: np.float32) -> None:
    array[index] += value


def _add_atomically(array: NDArray[Any], index: int, value: np.float32) -> None:
    cuda.atomic.add(array, index, value)


def _read(array: NDArray[Any], index: int) -> Any:
    return array[np.uint32(index)]


def _write(array: NDArray[Any], index: int, value: np.float32) -> None:
    array[np.uint32(index)] = value


def _cos_sin(turns: np.float32) -> tuple[np.float32, np.float32]:
    return np.float32(math.cos(turns * math.tau)), np.float32(math.sin(turns * math.tau))


def _cos_sin_of_half_turns(turns: np.float32) -> tuple[np.float32, np.float32]:
    return libdevice.cospif(turns + turns), libdevice.sinpif(turns + turns)


def _split(index: int, size: int) -> tuple[Any, Any]:
    quotient = np.int64(np.uint32(index) // np.uint32(size))
    return quotient, index - quotient * size


@_compiled_as(lambda: None, _synchronise)
def barrier() -> None:
    """Wait for the whole team, and from then on see all that it wrote."""
    threading.current_thread().syncthreads()  # type: ignore[attr-defined]


@_compiled_as(_add, _add_atomically)
def accumulate(array: NDArray[Any], index: int, value: np.float32) -> None:
    """Add to an element that other members may be adding to."""
    with _ADDING:
        array[index] += value


@_compiled_as(_read, _read)
def read(array: NDArray[Any], index: int) -> Any:
    """For inner loops: compiled, it does not test for an index that counts from the end."""
    return array[index]


@_compiled_as(_write, _write)
def write(array: NDArray[Any], index: int, value: np.float32) -> None:
    array[index] = value


@_compiled_as(_cos_sin, _cos_sin_of_half_turns)
def cos_sin(turns: np.float32) -> tuple[np.float32, np.float32]:
    """Of whole turns, not radians, which a GPU would reduce in float64."""
    return _cos_sin(turns)


@_compiled_as(_split, _split)
def split(index: int, size: int) -> tuple[int, int]:
    """`divmod` of numbers from 0 up. A GPU divides 32 bits much faster than 64."""
    return divmod(index, size)
