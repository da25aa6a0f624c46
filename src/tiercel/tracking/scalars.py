"""What lets one formula serve Python, NumPy's arrays and a GPU thread that must stay in float32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from tiercel.executors.compile import INLINED


def like(other: Any, number: float) -> Any:
    """`number`, but a float32 in compiled code where `other` is one."""
    return number


@overload(like, jit_options=INLINED, strict=False, target="generic")
def _compile_like(other: Any, _number: Any) -> Callable[..., Any]:
    if other == types.float32:
        return lambda _, number: np.float32(number)
    return like


def exp(values: Any) -> Any:
    return np.exp(values)


@overload(exp, jit_options=INLINED, strict=False, target="generic")
def _compile_exp(_value: Any) -> Callable[..., float]:
    return lambda value: math.exp(value)  # noqa: PLW0108 - an overload is a plain function
