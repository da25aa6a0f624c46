"""Memory for vector kernels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """A flat array that starts on a cache line, so that no vector straddles two."""
    length = size * np.dtype(dtype).itemsize
    memory = np.zeros(length + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + length].view(dtype)
