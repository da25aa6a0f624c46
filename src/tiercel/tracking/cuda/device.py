"""Run the queued jobs of all KCF targets on one stream, with one wait for each round."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tiercel.executors.cuda_device import simulating
from tiercel.executors.cuda_stream import Mirror, Stream
from tiercel.image import Image
from tiercel.tracking.cuda.job import JOB_FLOATS, RESULTS
from tiercel.tracking.cuda.memory import Memory
from tiercel.tracking.cuda.tasks import TEAM, run_jobs
from tiercel.tracking.steps import Floats

_TEAM = 3 if simulating() else TEAM  # the simulator starts a Python thread for each member
_FIRST_JOBS = 256

Wave = list[Any]  # of the `JOB`s of one launch; once they have run, of their results


class JobQueue:
    """The jobs on one frame. Each job of a filter is in a later wave than the one before."""

    def __init__(self, device: "Device", frame: Image) -> None:
        self.frame, self._device = frame, device
        self._waves: list[Wave] = []
        self._depths: dict[object, int] = {}
        self._borrowed: list[tuple[int, int]] = []

    def wave_for(self, owner: object, *, changes: bool = True) -> Wave:
        """Where the next job of a filter goes. Jobs that change nothing in it can run together."""
        depth = self._depths.get(owner, 0)
        self._depths[owner] = depth + changes
        if depth == len(self._waves):
            self._waves.append([])
        return self._waves[depth]

    def borrow(self, pages: int) -> int:
        """Scratch for a job, until the next `flush`."""
        self._borrowed.append((first := self._device.take(pages), pages))
        return first

    def flush(self, *, wait: bool) -> None:
        try:
            if self._waves:
                self._device.run(self, self._waves, wait=wait)
        finally:
            for loan in self._borrowed:
                self._device.release(*loan)
            self._waves, self._depths, self._borrowed = [], {}, []


class Device:
    """Any thread may use it; they take turns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stream = stream = Stream("KCF tracking")
        with stream.working():
            self._memory = Memory(stream)
            self._jobs = Mirror(stream, (_FIRST_JOBS, JOB_FLOATS), np.float32)
            self._pixels = Mirror(stream, 1, np.uint8)
        self.release = self._memory.release
        self._holder: Callable[[], JobQueue | None] = lambda: None  # whose frame `_pixels` is
        self._busy = False

    def new_queue(self, frame: Image) -> JobQueue:
        return JobQueue(self, frame)

    def take(self, pages: int, contents: Floats | None = None) -> int:
        with self._lock, self._stream.working():
            first = self._memory.take(pages)
            if contents is not None:
                self._memory.write(first, contents)
        return first

    def run(self, queue: JobQueue, waves: list[Wave], *, wait: bool) -> None:
        stream = self._stream
        orders = np.frombuffer(b"".join(map(b"".join, waves)), np.float32).reshape(-1, JOB_FLOATS)
        shape = np.atleast_3d(queue.frame).shape
        with self._lock, stream.working():
            if self._busy:  # the last copies may still be reading the pinned buffers
                stream.wait()
            self._busy = True
            if self._holder() is not queue:
                self._upload(queue.frame)
                self._holder = weakref.ref(queue)
            if len(orders) > len(self._jobs.host):
                self._jobs = Mirror(stream, (2 * len(orders), JOB_FLOATS), np.float32)
            jobs, first = self._jobs, 0
            jobs.host[: len(orders)] = orders
            jobs.upload(len(orders))
            for wave in waves:
                arguments = self._pixels.device, *shape, first, jobs.device, self._memory.array
                stream.launch(run_jobs, len(wave), _TEAM, *arguments)
                first += len(wave)
            if wait:
                jobs.download(len(orders))
                stream.wait()
                self._busy, first = False, 0
                for wave in waves:
                    wave[:] = jobs.host[first : first + len(wave), RESULTS:].tolist()
                    first += len(wave)

    def _upload(self, frame: Image) -> None:
        if frame.size > len(self._pixels.host):
            self._pixels = Mirror(self._stream, frame.size, np.uint8)
        np.copyto(self._pixels.host[: frame.size].reshape(frame.shape), frame)
        self._pixels.upload(frame.size)
