"""A test bench: whole jobs on a simulated core, with stalls, resets and protocol checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import DeviceError
from tiercel.executors.kv260.layout import BEAT_BYTES, BUSY, RESET, START, Common
from tiercel_hw.core import Core
from tiercel_hw.simulation import Simulation


@dataclass(frozen=True)
class Outcome:
    """What a job gave. `busiest` is the share of its cycles in which the busiest stream moved."""

    received: dict[str, NDArray[np.uint8]]
    results: dict[str, int]
    cycles: int
    busiest: float


class Bench(Simulation):
    """Each stream's far end pauses in a share `stalls` of the cycles."""

    def __init__(self, core: type[Core], stalls: float = 0.0, seed: int = 0) -> None:
        super().__init__(core)
        self.set_stalls(stalls, seed)

    def job(
        self, send: Mapping[str, NDArray[Any]], receive: Mapping[str, int], /, **settings: int
    ) -> Outcome:
        """Send arrays, and expect so many bytes from each output; both fill up to whole beats."""
        buffers = self._begin(send, receive, settings)
        finished = self.run()
        for name, channel in self.outputs.items():
            self._require(not channel.violated, f"withdrew or changed a beat of {name}")
            self._require(not channel.overflowed, f"gave no TLAST on the last beat of {name}")
        channels = {f"{name} in": self.inputs[name] for name in send}
        channels |= {f"{name} out": channel for name, channel in self.outputs.items()}
        beats = ", ".join(f"{name} {c.moved} of {c.capacity}" for name, c in channels.items())
        self._require(finished, f"stalled; beats: {beats}")
        self._require(all(c.moved == c.capacity for c in channels.values()), f"ended at {beats}")
        self._require(not self.read(Common.STATUS) & BUSY, "is busy after its job")
        cycles = self.read(Common.CYCLES)
        self._require(not any(c.offered for c in self.outputs.values()), "went on after TLAST")
        results = [register.name for register in self.layout.registers if register.result]
        return Outcome(
            {name: buffer[: receive[name]] for name, buffer in buffers.items()},
            {name: self.read(self.layout.offset(name)) for name in results},
            cycles,
            max(channel.moved for channel in channels.values()) / cycles,
        )

    def interrupt(
        self,
        cycles: int,
        send: Mapping[str, NDArray[Any]],
        receive: Mapping[str, int],
        /,
        **settings: int,
    ) -> None:
        """Begin a job, and after `cycles` reset the core as its driver would."""
        self._begin(send, receive, settings)
        self._require(not self.run(cycles), f"had finished before cycle {cycles}")
        self.abandon()
        self.write(Common.CONTROL, RESET)
        self._require(not self.read(Common.STATUS) & BUSY, "is busy after a reset")
        self.abandon()

    def _begin(
        self, send: Mapping[str, NDArray[Any]], receive: Mapping[str, int], settings: dict[str, int]
    ) -> dict[str, NDArray[np.uint8]]:
        for offset, value in self.layout.words(settings).items():
            self.write(offset, value)
        buffers = {name: _whole_beats(bytes(receive[name])) for name in self.outputs}
        for name, buffer in buffers.items():
            self.outputs[name].begin(buffer)
        for name, array in send.items():
            self.inputs[name].begin(_whole_beats(array.tobytes()))
        self.write(Common.CONTROL, START)
        return buffers

    def _require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise DeviceError(f"the {self.layout.name} core {otherwise}")


def _whole_beats(content: bytes) -> NDArray[np.uint8]:
    """Filled up with ones, since a reused buffer's tail is not zero either."""
    return np.frombuffer(bytearray(content + b"\xff" * (-len(content) % BEAT_BYTES)), np.uint8)
