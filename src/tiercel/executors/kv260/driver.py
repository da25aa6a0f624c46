"""Run jobs on one core through its DMAs, with every wait bounded."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tiercel.errors import DeviceError, ExecutorError
from tiercel.executors.kv260.layout import (
    BEAT_BYTES,
    BUSY,
    MAX_TRANSFER_BYTES,
    RESET,
    START,
    Common,
    CoreLayout,
)

Buffer = Any  # a pynq buffer from `Board.allocate`, or a contiguous part of one
Clock = Callable[[], float]

PATIENCE_S = 1.0  # the largest transfer needs 14 ms at a beat each cycle

# The AXI DMA's registers that pynq has no bounded call for.
DMA_CONTROL, DMA_RECEIVE_SIDE = 0x00, 0x30
DMA_RUN, DMA_RESET = 1, 4


@dataclass
class Job:
    """Its buffers belong to the core until `wait` has returned."""

    driver: "Driver"
    send: Mapping[str, Buffer]
    receive: Mapping[str, Buffer]
    words: dict[int, int]
    cycles: int = 0
    results: dict[str, int] = field(default_factory=dict)
    failure: DeviceError | None = None

    def wait(self) -> dict[str, int]:
        """The result registers."""
        self.driver.finish(self)
        if self.failure:
            raise self.failure
        return self.results


class Driver:
    """Threads may share it: whoever needs the core first finishes the job that it holds."""

    def __init__(self, overlay: Any, layout: CoreLayout, clock: Clock) -> None:
        self.layout, self._clock = layout, clock
        self.cycles = 0  # of all jobs so far
        self._core = _part(overlay, layout.instance)
        found = self._core.read(Common.ID), self._core.read(Common.VERSION)
        if found != (layout.id, layout.version):
            raise ExecutorError(
                f"the overlay's {layout.name} core has id {found[0]:#x} and version {found[1]}, "
                f"not {layout.id:#x} and {layout.version}: build the overlay from this release"
            )
        self._dmas = {dma.name: _part(overlay, layout.dma_instance(dma)) for dma in layout.dmas}
        self._lock = threading.RLock()
        self._running: Job | None = None
        self._needs_reset = False

    def run(
        self, send: Mapping[str, Buffer], receive: Mapping[str, Buffer], /, **settings: int
    ) -> dict[str, int]:
        return self.start(send, receive, **settings).wait()

    def start(
        self, send: Mapping[str, Buffer], receive: Mapping[str, Buffer], /, **settings: int
    ) -> Job:
        """Begin a job and return, so that the caller can fill the next one's buffers meanwhile."""
        self._check(send, receive)
        job = Job(self, dict(send), dict(receive), self.layout.words(settings))
        with self._lock:
            if self._running:
                self.finish(self._running)
            self._launch(job)
            self._running = job
        return job

    def finish(self, job: Job) -> None:
        with self._lock:
            if job is not self._running:
                return
            try:
                self._collect_or_repeat(job)
            except DeviceError as error:
                job.failure = error
            self._running = None

    def _check(self, send: Mapping[str, Buffer], receive: Mapping[str, Buffer]) -> None:
        outputs = {dma.name for dma in self.layout.dmas if dma.receives}
        if receive.keys() != outputs or not send.keys() <= self._dmas.keys():
            raise ValueError(f"the {self.layout.name} core has the streams {self.layout.dmas}")
        # pynq would take a strided view for its first bytes, and an empty one for no transfer.
        for buffer in (*send.values(), *receive.values()):
            if (
                not buffer.flags.c_contiguous
                or not 0 < buffer.nbytes <= MAX_TRANSFER_BYTES
                or (buffer.nbytes | buffer.physical_address) % BEAT_BYTES
            ):
                raise ValueError(
                    f"a transfer must be contiguous, aligned, and whole beats of {BEAT_BYTES} "
                    f"bytes, up to {MAX_TRANSFER_BYTES} in all; this one has {buffer.nbytes}"
                )

    def _transfers(self, job: Job) -> Iterator[tuple[str, Any, Buffer]]:
        for name, buffer in job.receive.items():
            yield f"receiving {name}", self._dmas[name].recvchannel, buffer
        for name, buffer in job.send.items():
            yield f"sending {name}", self._dmas[name].sendchannel, buffer

    def _launch(self, job: Job) -> None:
        if self._needs_reset:
            self._reset()
        self._needs_reset = True  # until this job has ended well
        for offset, value in job.words.items():
            self._core.write(offset, value)
        try:
            for _, channel, buffer in self._transfers(job):
                channel.transfer(buffer)
        except RuntimeError as error:
            self._reset()
            raise DeviceError(f"the {self.layout.name} core's DMA failed: {error}") from error
        # Last, so that the core's count of cycles holds none of this thread's time.
        self._core.write(Common.CONTROL, START)

    def _collect_or_repeat(self, job: Job) -> None:
        try:
            self._collect(job)
        except DeviceError as error:
            if _overwrites_its_input(job):
                raise
            logging.getLogger("tiercel").warning(f"{error}; repeating its job after a reset")
            self._launch(job)
            self._collect(job)

    def _collect(self, job: Job) -> None:
        transfers = list(self._transfers(job))
        if fault := self._await(transfers) or _complete(transfers):
            self._reset()  # now, or a DMA could still write to a buffer that its owner frees
            raise DeviceError(f"the {self.layout.name} core {fault}")
        self._needs_reset = False
        job.cycles = self._core.read(Common.CYCLES)
        self.cycles += job.cycles
        job.results = {
            register.name: self._core.read(self.layout.offset(register.name))
            for register in self.layout.registers
            if register.result
        }

    def _await(self, transfers: list[tuple[str, Any, Buffer]]) -> str | None:
        """What went wrong, if anything. pynq's own wait would spin for ever."""
        for _ in self._polls():
            busy = self._core.read(Common.STATUS) & BUSY
            waiting = [(name, channel) for name, channel, _ in transfers if not channel.idle]
            if not busy and not waiting:
                return None
            if failed := [name for name, channel in waiting if channel.error]:
                return f"met a DMA error in {' and '.join(failed)}"
        return f"stalled in {' and '.join(name for name, _ in waiting) or 'ending its job'}"

    def _reset(self) -> None:
        # The DMAs first, so that no beat of the old job reaches the core after its own reset.
        for dma in self._dmas.values():
            dma.write(DMA_CONTROL, DMA_RESET)
        self._until(lambda: not any(d.read(DMA_CONTROL) & DMA_RESET for d in self._dmas.values()))
        self._core.write(Common.CONTROL, RESET)
        for dma in self._dmas.values():
            for side, channel in ((0, dma.sendchannel), (DMA_RECEIVE_SIDE, dma.recvchannel)):
                if channel:
                    dma.write(side + DMA_CONTROL, DMA_RUN)
                    self._until(lambda channel=channel: channel.running)  # type: ignore[misc]
                    channel.start()  # which now need not spin, and lets pynq begin afresh
        self._needs_reset = False

    def _until(self, condition: Callable[[], bool]) -> None:
        if not any(condition() for _ in self._polls()):
            raise DeviceError(
                f"a DMA of the {self.layout.name} core does not recover: restart this process, "
                "which loads the overlay again"
            )

    def _polls(self) -> Iterator[None]:
        """One poll follows the deadline, so a thread that was held up cannot blame the core."""
        deadline = self._clock() + PATIENCE_S
        while self._clock() < deadline:
            yield
            time.sleep(0)  # lets other nodes' threads have the interpreter
        yield


def _part(overlay: Any, name: str) -> Any:
    if name not in overlay.ip_dict:
        raise ExecutorError(f"the overlay has no {name}: build it from this release's hw/vivado")
    return getattr(overlay, name)


def _complete(transfers: list[tuple[str, Any, Buffer]]) -> str | None:
    for name, channel, buffer in transfers:
        if channel.error:
            return f"met a DMA error in {name}"
        channel.wait()  # returns at once; it invalidates the cache and reads the length
        if channel.transferred != buffer.nbytes:
            return f"ended {name} after {channel.transferred} of {buffer.nbytes} bytes"
    return None


def _overwrites_its_input(job: Job) -> bool:
    return any(
        source.physical_address < target.physical_address + target.nbytes
        and target.physical_address < source.physical_address + source.nbytes
        for source in job.send.values()
        for target in job.receive.values()
    )
