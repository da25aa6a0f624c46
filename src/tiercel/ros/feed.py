"""Frames from a topic to the nodes of this process: one subscription, and a worker for each."""

import threading
from collections.abc import Callable
from typing import Protocol

from tiercel.realtime.slot import FrameSlot
from tiercel.ros.image_input import Arrival, ImageInput


class Feed(Protocol):
    """One node's supply of frames. Its counts start when it is opened."""

    topic: str
    received: int

    @property
    def dropped(self) -> int: ...

    @property
    def lost(self) -> int: ...

    @property
    def reliable(self) -> bool: ...

    @property
    def period_ms(self) -> float: ...

    def poll(self, silence_timeout: float) -> None: ...

    def close(self) -> None: ...


class SharedInput:
    """Subscribed while it has a reader. Runs on the executor's thread."""

    def __init__(self) -> None:
        self.readers: list[TopicFeed] = []
        self.input: ImageInput

    def deliver(self, arrival: Arrival) -> None:
        for reader in self.readers:
            reader.put(arrival)

    def warn(self, text: str) -> None:
        for reader in self.readers:
            reader.warn(text)


class TopicFeed:
    """Each node has its own newest frame and thread, so a slow one makes no other drop frames."""

    def __init__(
        self,
        shared: SharedInput,
        answer: Callable[[Arrival], None],
        warn: Callable[[str], None],
        *,
        lossless: bool,
    ) -> None:
        self._shared, self._input = shared, shared.input
        self.topic, self.warn = self._input.topic, warn
        self.received = 0
        self._overtaken_before, self._lost_before = self._input.overtaken, self._input.lost
        self._slot = FrameSlot[Arrival](lossless=lossless)
        self._worker = threading.Thread(target=self._work, args=(answer,), daemon=True)
        self._worker.start()
        shared.readers.append(self)

    @property
    def dropped(self) -> int:
        return self._slot.dropped + self._input.overtaken - self._overtaken_before

    @property
    def lost(self) -> int:
        return self._input.lost - self._lost_before

    @property
    def reliable(self) -> bool:
        return bool(self._input.reliable)

    @property
    def period_ms(self) -> float:
        return self._input.period.period_ms

    def put(self, arrival: Arrival) -> None:
        self.received += 1
        self._slot.put(arrival)

    def poll(self, silence_timeout: float) -> None:
        if self is self._shared.readers[0]:
            self._input.poll(silence_timeout)

    def close(self) -> None:
        self._shared.readers.remove(self)
        if not self._shared.readers:
            self._input.close()
        self._slot.close()
        self._worker.join()

    def _work(self, answer: Callable[[Arrival], None]) -> None:
        while arrival := self._slot.take():
            answer(arrival)
