"""The vocabulary of per-pixel rules, for one pixel or for a SIMD register of them.

Each function's body is its meaning for one pixel, which is how Python and a GPU thread run it.
Given vectors, Numba compiles it for `LANES` pixels at once instead.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from tiercel.executors import simd
from tiercel.executors.compile import INLINED

F = TypeVar("F", bound=Callable[..., Any])

Values: TypeAlias = Any  # a float32, or one in each lane
Flags: TypeAlias = Any  # a boolean, or one in each lane
Offset: TypeAlias = Any  # an index into a flat array, or `simd.span(index)` for consecutive ones


def with_lanes(vector_form: Callable[..., Any]) -> Callable[[F], F]:
    """Give a function of one pixel its form for vectors."""

    def register(function: F) -> F:
        def choose(*argument_types: Any) -> Callable[..., Any]:
            if any(isinstance(each, simd.LaneType) for each in argument_types):
                return lambda *arguments: vector_form(*arguments)  # noqa: PLW0108
            return function

        overload(function, jit_options=INLINED, strict=False, target="generic")(choose)
        return function

    return register


@with_lanes(simd.select)
def where(condition: Flags, if_true: Values, if_false: Values) -> Values:
    return if_true if condition else if_false


@with_lanes(simd.any_set)
def any_lane(condition: Flags) -> bool:
    return bool(condition)


@with_lanes(simd.broadcast)
def filled(like: Values, value: float | np.float32) -> Values:
    """`value` in as many lanes as `like` has."""
    return np.float32(value)


@with_lanes(simd.load)
def load(array: NDArray[Any], at: Offset) -> Values:
    return np.float32(array[at])


@with_lanes(simd.store)
def store(array: NDArray[Any], at: Offset, value: Values) -> None:
    """An integer array takes the value rounded down; it must fit."""
    array[at] = value


def holds_integers(array: NDArray[Any]) -> bool:
    """A constant to the compiler, so that a branch on it costs nothing."""
    return array.dtype.kind == "u"


@overload(holds_integers, jit_options=INLINED, strict=False, target="generic")
def _compile_holds_integers(array: Any) -> Callable[..., bool]:
    answer = isinstance(array.dtype, types.Integer)
    return lambda _: answer
