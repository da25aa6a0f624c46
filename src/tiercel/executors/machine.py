"""Describe this machine, for benchmarks and `tiercel doctor`."""

import os
import platform

import cv2
import numba
import numpy as np
from llvmlite import binding

_VECTOR_UNITS = {"avx512f": "AVX-512", "avx2": "AVX2", "sse2": "SSE2", "neon": "NEON"}


def describe_machine() -> dict[str, str]:
    features = binding.get_host_cpu_features()
    unit = next(
        (name for flag, name in _VECTOR_UNITS.items() if features.get(flag)), "unknown SIMD"
    )
    processor = f"{platform.machine()} {binding.get_host_cpu_name()}"
    return {
        "processor": f"{processor}, {os.cpu_count()} cores, {unit}",
        "libraries": (
            f"Python {platform.python_version()}, NumPy {np.__version__}, "
            f"Numba {numba.__version__}, OpenCV {cv2.__version__}"
        ),
    }
