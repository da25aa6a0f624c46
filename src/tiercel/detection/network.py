"""The heavy step, which each executor supplies."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]


class Port(NamedTuple):
    """An input of a network. A side that may have any length is None."""

    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class Network(Protocol):
    """A loaded network."""

    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def metadata(self) -> Mapping[str, str]: ...

    def run(self, inputs: Tensors) -> Tensors:
        """Fresh outputs by name, or `ModelError`. Several threads may call this at once."""

    def with_free_size(self, axes: Sequence[int]) -> "Network":
        """A copy whose input may have any length on those axes, or `ModelError`."""
