"""A pynq device made of simulated cores, so that pynq's own Overlay, MMIO and DMA drive them."""

import ctypes
import functools
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pynq
from numpy.typing import DTypeLike, NDArray
from pynq.buffer import PynqBuffer
from pynq.metadata.runtime_metadata_parser import RuntimeMetadataParser
from pynqmetadata.frontends import Metadata

from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.cores import CORES
from tiercel.executors.kv260.driver import PATIENCE_S
from tiercel.executors.kv260.layout import SLOT_BYTES, WINDOW_BYTES, Common, CoreLayout
from tiercel_hw.core import Core
from tiercel_hw.dma import Memory, SimulatedDma
from tiercel_hw.emission import core_class
from tiercel_hw.handoff import to_hwh
from tiercel_hw.simulation import Simulation
from tiercel_hw.verilation import verilator_version

POLLS_OF_PATIENCE = 4
PAGE_BYTES = 4096

CoreFinder = Callable[[CoreLayout], type[Core]]


class Slot:
    """A core and its DMAs. Its time passes when its driver reads its status."""

    def __init__(self, core: type[Core], memory: Memory) -> None:
        self.simulation = simulation = Simulation(core)
        self.dmas = [
            SimulatedDma(channel, simulation.outputs.get(name), memory)
            for name, channel in simulation.inputs.items()
        ]

    def read(self, offset: int) -> int:
        window, offset = divmod(offset, WINDOW_BYTES)
        if window:
            return self.dmas[window - 1].read(offset)
        if offset == Common.STATUS:
            self.simulation.run()
        return self.simulation.read(offset)

    def write(self, offset: int, value: int) -> None:
        window, offset = divmod(offset, WINDOW_BYTES)
        (self.dmas[window - 1] if window else self.simulation).write(offset, value)


class SimulatedDevice(pynq.Device):  # type: ignore[misc]
    """A cached buffer and the memory behind it are apart, so a missed flush gives wrong results."""

    def __init__(self, layouts: Sequence[CoreLayout], find_core: CoreFinder) -> None:
        super().__init__("kv260_sim")
        self.capabilities = {"REGISTER_RW": True}
        self._cores = {each.address: functools.partial(find_core, each) for each in layouts}
        self._slots: dict[int, Slot] = {}
        self._blocks = weakref.WeakValueDictionary[int, NDArray[np.uint8]]()
        self._free_address = PAGE_BYTES
        self._allocating = threading.Lock()
        self._thread = threading.local()

    def slot(self, address: int) -> Slot:
        """Compiled when it is first touched."""
        address -= address % SLOT_BYTES
        if address not in self._slots:
            self._slots[address] = Slot(self._cores[address](), self._memory)
        return self._slots[address]

    def clock(self) -> float:
        """It counts a thread's polls, each of which runs a core until it finishes or stalls."""
        now: float = getattr(self._thread, "now", 0.0)
        self._thread.now = now + PATIENCE_S / POLLS_OF_PATIENCE
        return now

    def get_bitfile_metadata(self, bitfile_name: str) -> Any:
        parser = RuntimeMetadataParser(Metadata(input=str(Path(bitfile_name).with_suffix(".hwh"))))
        parser.clock_dict = {}  # or pynq would program the clocks of the machine that it runs on
        return parser

    def download(self, bitstream: Any, parser: Any) -> None:
        self.post_download(bitstream, parser)

    def read_registers(self, address: int, length: int) -> bytes:
        return self.slot(address).read(address % SLOT_BYTES).to_bytes(length, "little")

    def write_registers(self, address: int, data: bytes) -> None:
        self.slot(address).write(address % SLOT_BYTES, int.from_bytes(bytes(data), "little"))

    def allocate(self, shape: Any, dtype: DTypeLike, cacheable: bool) -> Any:
        block = np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize, 0xDD, np.uint8)
        with self._allocating:
            address = self._free_address
            self._free_address += (block.size // PAGE_BYTES + 1) * PAGE_BYTES
            self._blocks[address] = block
        seen = block.copy() if cacheable else block
        return PynqBuffer(shape, dtype, buffer=seen, device=self, device_address=address, bo=block)

    def flush(self, block: NDArray[np.uint8], offset: int, pointer: int, size: int) -> None:
        ctypes.memmove(_part(block, offset, size), pointer, size)

    def invalidate(self, block: NDArray[np.uint8], offset: int, pointer: int, size: int) -> None:
        ctypes.memmove(pointer, _part(block, offset, size), size)

    def _memory(self, address: int, size: int) -> NDArray[np.uint8] | None:
        with self._allocating:
            for start, block in self._blocks.items():
                if start <= address <= start + block.size - size:
                    return block[address - start :][:size]
        return None


def _part(block: NDArray[np.uint8], offset: int, size: int) -> int:
    if not 0 <= offset <= block.size - size:
        raise ValueError("this array is a copy of an allocated buffer, not a part of one")
    return int(block.ctypes.data + offset)


def simulated_board(
    layouts: Sequence[CoreLayout] = CORES, find_core: CoreFinder = core_class
) -> Board:
    verilator_version()
    device = SimulatedDevice(layouts, find_core)
    with tempfile.TemporaryDirectory() as folder:
        bitstream = Path(folder, "dpu.bit")
        bitstream.touch()
        bitstream.with_suffix(".hwh").write_text(to_hwh(layouts))
        overlay = pynq.Overlay(str(bitstream), device=device)
    return Board("kv260_sim", overlay, device.clock)
