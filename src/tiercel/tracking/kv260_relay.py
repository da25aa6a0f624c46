"""Two pairs of DMA buffers on one core: the CPU works on one while the core has the other."""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.driver import Job
from tiercel.executors.kv260.layout import BEAT_BYTES, CoreLayout

Words = NDArray[np.uint32]

BEAT_WORDS = BEAT_BYTES // 4


class Relay:
    """Within `working`, fill `packet` and `send` it, any number of times. Sizes are in words."""

    def __init__(self, board: Board, core: CoreLayout, sent: int, received: int) -> None:
        self._driver, self._lock = board.driver(core), threading.Lock()
        self._pairs = [
            [board.allocate((words,), np.uint32) for words in (sent, received)] for _ in range(2)
        ]
        self._under_way: tuple[Job, Words, Words] | None = None

    @property
    def packet(self) -> Words:
        return np.asarray(self._pairs[0][0])

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """One thread at a time. All results have arrived at its end."""
        with self._lock:
            self._under_way = None
            yield
            self._collect()

    def send(self, words: int, into: Words, **settings: int) -> None:
        """The core's answer will fill `into`, which may have any strides."""
        source, sink = (
            buffer[: count + -count % BEAT_WORDS]
            for buffer, count in zip(self._pairs[0], (words, into.size), strict=True)
        )
        job = self._driver.start({"data": source}, {"data": sink}, **settings)
        self._pairs.reverse()
        self._collect()
        self._under_way = job, sink, into

    def _collect(self) -> None:
        if self._under_way:
            job, sink, into = self._under_way
            job.wait()
            into[...] = np.asarray(sink)[: into.size].reshape(into.shape)
