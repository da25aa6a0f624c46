"""One program on the DPU, or on whatever stands in for it: int8 maps in and out, by name."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import ExecutorError, FrameError

FINGERPRINT = 0x101000016010407  # of the DPUCZDX8G B4096 in Vitis AI 2.5
_MAX_RESCALE = 7  # a greater shift leaves nothing of an int8

Maps = Mapping[str, NDArray[np.int8]]


class Tensor(NamedTuple):
    """A value is its integer times 2 ** -fix_point."""

    shape: tuple[int, ...]  # height, width, channels
    fix_point: int


class Ports(NamedTuple):
    """What a program reads and writes."""

    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]


class Runner(Protocol):
    """A loaded program, which trusts its caller."""

    @property
    def ports(self) -> Ports: ...

    def execute(self, inputs: Maps) -> Maps:
        """Fresh outputs. Several threads may call this at once."""


class Dpu:
    """Gives a runner the ports that its neighbours want, and lets no wrong array reach it."""

    def __init__(self, runner: Runner, wanted: Ports, source: str) -> None:
        self._runner, self._inputs = runner, wanted.inputs
        self._input_shifts = _shifts(wanted.inputs, runner.ports.inputs, source)
        self._output_shifts = _shifts(wanted.outputs, runner.ports.outputs, source)

    def run(self, maps: Maps) -> dict[str, NDArray[np.int8]]:
        """`maps` holds the inputs, and perhaps more."""
        for name, tensor in self._inputs.items():
            given = maps.get(name)
            if not isinstance(given, np.ndarray):
                raise FrameError(f"the DPU was given no array for {name}")
            if given.dtype != np.int8 or given.shape != tensor.shape:
                raise FrameError(
                    f"the DPU takes {name} as int8 of shape {tensor.shape}, "
                    f"not {given.dtype} of shape {given.shape}"
                )
        inputs = {name: _rescaled(maps[name], by) for name, by in self._input_shifts.items()}
        outputs = self._runner.execute(inputs)
        return {name: _rescaled(outputs[name], -by) for name, by in self._output_shifts.items()}


def requantise(sums: NDArray[np.int32], shift: int, low: int = -128) -> NDArray[np.int8]:
    """Sums divided by 2 ** shift, with ties rounded up, and saturated, as the DPU does it."""
    scaled = (sums + (1 << shift >> 1)) >> shift if shift >= 0 else sums << -shift
    return np.asarray(np.clip(scaled, low, 127), np.int8)


def _rescaled(values: NDArray[np.int8], shift: int) -> NDArray[np.int8]:
    return requantise(values.astype(np.int32), shift) if shift else values


def _shifts(wanted: Mapping[str, Tensor], own: Mapping[str, Tensor], source: str) -> dict[str, int]:
    for name, (shape, fix_point) in wanted.items():
        if own[name].shape != shape or abs(own[name].fix_point - fix_point) > _MAX_RESCALE:
            raise ExecutorError(
                f"{source} has {name} in shape {own[name].shape} at fix point "
                f"{own[name].fix_point}, but the network needs shape {shape} at {fix_point}"
            )
    return {name: tensor.fix_point - own[name].fix_point for name, tensor in wanted.items()}
