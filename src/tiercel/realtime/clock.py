"""Time the stages of one frame on a monotonic clock."""

import time

QUEUE_WAIT = "queue_wait"  # the stage before any work


class StageClock:
    """Runs from a frame's arrival. Each `lap` ends a stage and starts the next."""

    def __init__(self, started: float | None = None) -> None:
        self._started = self._last = time.perf_counter() if started is None else started
        self.stages_ms: dict[str, float] = {}

    def lap(self, stage: str) -> None:
        """Book the time since the last lap to `stage`, adding to it if it ran before."""
        now = time.perf_counter()
        self.stages_ms[stage] = self.stages_ms.get(stage, 0.0) + (now - self._last) * 1e3
        self._last = now

    @property
    def total_ms(self) -> float:
        """From the start to the last lap, so the stages add up to it."""
        return (self._last - self._started) * 1e3
