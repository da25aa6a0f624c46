"""Latency statistics."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Summary(NamedTuple):
    """Durations in milliseconds."""

    mean: float
    deviation: float
    best: float
    median: float
    p99: float
    worst: float

    @classmethod
    def of(cls, durations: ArrayLike) -> "Summary":
        """Percentiles are by nearest rank, so each is a duration that really occurred."""
        ordered = np.sort(np.asarray(durations, np.float64))
        median, p99 = (ordered[-(-len(ordered) * rank // 100) - 1] for rank in (50, 99))
        figures = ordered.mean(), ordered.std(), ordered[0], median, p99, ordered[-1]
        return cls(*map(float, figures))


class StageWindow:
    """The latest `size` durations of each stage, in constant memory. Threads may share it."""

    def __init__(self, size: int = 1000) -> None:
        self._size = size
        self._rings: dict[str, NDArray[np.float64]] = {}
        self._counts: dict[str, int] = {}
        self._lock = threading.Lock()

    def add(self, stages_ms: Mapping[str, float]) -> None:
        with self._lock:
            for stage, duration in stages_ms.items():
                if stage not in self._rings:
                    self._rings[stage], self._counts[stage] = np.empty(self._size), 0
                self._rings[stage][self._counts[stage] % self._size] = duration
                self._counts[stage] += 1

    def summaries(self) -> dict[str, Summary]:
        with self._lock:
            filled = {name: ring[: self._counts[name]].copy() for name, ring in self._rings.items()}
        return {name: Summary.of(durations) for name, durations in filled.items()}
