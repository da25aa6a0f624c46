"""The registers of AMD's AXI DMA in simple mode, over a simulated core's streams."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from tiercel.executors.kv260.driver import DMA_CONTROL, DMA_RECEIVE_SIDE, DMA_RESET, DMA_RUN
from tiercel.executors.kv260.layout import BEAT_BYTES
from tiercel_hw.simulation import Channel

STATUS, ADDRESS_LOW, ADDRESS_HIGH, LENGTH = 0x04, 0x18, 0x1C, 0x28
HALTED, IDLE, INTERNAL_ERROR, DECODE_ERROR = 0x01, 0x02, 0x10, 0x40

Memory = Callable[[int, int], NDArray[Any] | None]  # so many bytes from an address, if they exist


class DmaSide:
    """One direction."""

    def __init__(self, channel: Channel, memory: Memory) -> None:
        self._channel, self._memory = channel, memory
        self.reset()

    def reset(self) -> None:
        self._channel.abandon()
        self._written = dict.fromkeys((DMA_CONTROL, ADDRESS_LOW, ADDRESS_HIGH), 0)
        self._error = 0

    def read(self, offset: int) -> int:
        if offset == LENGTH:
            return int(self._channel.moved * BEAT_BYTES)
        if offset != STATUS:
            return self._written[offset]
        error = self._error | (INTERNAL_ERROR if self._channel.overflowed else 0)
        if error or not self._written[DMA_CONTROL] & DMA_RUN:
            return HALTED | error
        return IDLE if LENGTH in self._written and not self._channel.active else 0

    def write(self, offset: int, value: int) -> None:
        self._written[offset] = value
        if offset == LENGTH and not self.read(STATUS) & HALTED:
            self.begin(self._written[ADDRESS_HIGH] << 32 | self._written[ADDRESS_LOW], value)

    def begin(self, address: int, size: int) -> None:
        if (memory := self._memory(address, size)) is None:
            self._error = DECODE_ERROR
        else:
            self._channel.begin(memory)


class SimulatedDma:
    """Both directions. Unlike real memory, it moves a beat whenever the core allows."""

    def __init__(self, send: Channel, receive: Channel | None, memory: Memory) -> None:
        self.sides = [
            DmaSide(channel, memory) for channel in (send, receive) if channel is not None
        ]

    def read(self, offset: int) -> int:
        side, offset = divmod(offset, DMA_RECEIVE_SIDE)
        return self.sides[side].read(offset)

    def write(self, offset: int, value: int) -> None:
        side, offset = divmod(offset, DMA_RECEIVE_SIDE)
        if offset == DMA_CONTROL and value & DMA_RESET:
            for each in self.sides:
                each.reset()
        else:
            self.sides[side].write(offset, value)
