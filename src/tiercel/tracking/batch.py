"""One frame's work for any number of targets.

A target's frame is a coroutine. On the CPU it never pauses. On an accelerator each heavy step is
queued and pauses it; once all targets have paused, the whole queue runs and they all go on.
"""

from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

from tiercel.image import Image
from tiercel.realtime.clock import StageClock
from tiercel.tracking.crop import Pixels
from tiercel.tracking.lockstep import Work, together

T = TypeVar("T")


class Queue(Protocol):
    """What the targets have asked of one accelerator, on one frame."""

    def flush(self, *, wait: bool) -> None:
        """Start all that is queued. With `wait`, its results are there on return."""


Q_co = TypeVar("Q_co", bound=Queue, covariant=True)


class Accelerator(Protocol[Q_co]):
    """Shared by all targets that can be in one batch."""

    def new_queue(self, frame: Image) -> Q_co: ...


class Batch:
    """The frame must not change until `run` returns."""

    def __init__(self, frame: Image, clock: StageClock | None = None) -> None:
        self.frame, self.pixels, self.clock = frame, Pixels.of(frame), clock or StageClock()
        self._queues: dict[object, Any] = {}

    def queue(self, accelerator: Accelerator[Q_co]) -> Q_co:
        queue: Q_co | None = self._queues.get(accelerator)
        if queue is None:
            queue = self._queues[accelerator] = accelerator.new_queue(self.frame)
        return queue

    def run(self, works: Iterable[Work[T]]) -> list[T]:
        """Finish the works, and start whatever else is queued, such as their learning."""
        rounds = together(works)
        while True:
            try:
                rounds.send(None)
            except StopIteration as end:
                results: list[T] = end.value
                break
            self._flush(wait=True)
        self._flush(wait=False)
        return results

    def _flush(self, *, wait: bool) -> None:
        for queue in self._queues.values():
            queue.flush(wait=wait)
