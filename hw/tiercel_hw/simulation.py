"""One core's emitted Verilog, clocked cycle by cycle."""

import ctypes
import weakref
from ctypes import c_bool, c_double, c_int, c_int64, c_uint8, c_uint32, c_void_p
from typing import Any

from numpy.typing import NDArray

from tiercel.errors import DeviceError
from tiercel.executors.kv260.layout import BEAT_BYTES
from tiercel_hw.core import Core
from tiercel_hw.verilation import library_for

FOREVER = 1 << 62
PATIENCE_CYCLES = 100_000  # without a beat on any stream: then a core has stalled

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "create": (c_void_p, c_void_p, c_int),
    "destroy": (None, c_void_p),
    "set_stalls": (None, c_void_p, c_double, c_int),
    "pull_reset": (None, c_void_p),
    "write_register": (c_bool, c_void_p, c_uint32, c_uint32),
    "read_register": (c_int64, c_void_p, c_uint32),
    "run": (c_bool, c_void_p, c_int64, c_int64),
}


class Channel(ctypes.Structure):
    """The far end of one stream, shared with harness.cpp."""

    _fields_ = (
        ("memory", c_void_p),
        *((name, c_int64) for name in ("capacity", "moved", "active", "overflowed", "violated")),
        ("offered", c_int64),
        ("offered_beat", c_uint8 * BEAT_BYTES),
        ("offered_last", c_int64),
    )

    def begin(self, memory: NDArray[Any]) -> None:
        """Send, or receive into, a contiguous array of whole beats."""
        self.kept = memory
        self.memory, self.capacity = memory.ctypes.data, memory.nbytes // BEAT_BYTES
        self.moved, self.overflowed, self.active = 0, 0, int(self.capacity > 0)

    def abandon(self) -> None:
        self.active = self.overflowed = self.violated = self.offered = 0


class Simulation:
    """`inputs` and `outputs` hold a channel for each DMA's name."""

    def __init__(self, core: type[Core]) -> None:
        self.layout = core.layout
        self._library = ctypes.CDLL(str(library_for(core)))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments

        sending = [dma.name for dma in self.layout.dmas]
        receiving = [dma.name for dma in self.layout.dmas if dma.receives]
        channels = (Channel * (len(sending) + len(receiving)))()
        self.inputs: dict[str, Channel] = dict(zip(sending, channels, strict=False))
        self.outputs: dict[str, Channel] = dict(
            zip(receiving, channels[len(sending) :], strict=True)
        )
        self._handle = self._library.create(channels, len(channels))
        # At exit a node's thread may still be inside the library.
        weakref.finalize(self, self._library.destroy, self._handle).atexit = False
        self.pull_reset()

    def set_stalls(self, share: float, seed: int) -> None:
        """Each stream's far end pauses, at random, in this share of the cycles."""
        self._library.set_stalls(self._handle, share, seed)

    def pull_reset(self) -> None:
        """The `aresetn` pin."""
        self._library.pull_reset(self._handle)
        self.abandon()

    def abandon(self) -> None:
        for channel in (*self.inputs.values(), *self.outputs.values()):
            channel.abandon()

    def write(self, offset: int, value: int) -> None:
        if not self._library.write_register(self._handle, offset, value):
            raise DeviceError(f"the {self.layout.name} core did not answer a write")

    def read(self, offset: int) -> int:
        if (value := self._library.read_register(self._handle, offset)) < 0:
            raise DeviceError(f"the {self.layout.name} core did not answer a read")
        return int(value)

    def run(self, cycles: int = FOREVER, patience: int = PATIENCE_CYCLES) -> bool:
        """Whether every channel finished, within `cycles` and with no pause beyond `patience`."""
        return bool(self._library.run(self._handle, cycles, patience))
