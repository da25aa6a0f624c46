"""Time each frame against its deadline, and publish the outcome."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from tiercel_perception.msg import Stage, Timing

from tiercel.executors.kv260.figures import BoardFigures
from tiercel.realtime.clock import QUEUE_WAIT, StageClock
from tiercel.realtime.statistics import StageWindow
from tiercel.ros.base_node import BaseNode
from tiercel.ros.messages import stamp_ns


@dataclass
class FrameCounts:
    """The fates of frames since activation, as in the Timing message."""

    answered: int = 0
    dropped: int = 0
    lost: int = 0
    rejected: int = 0


class TimingReporter:
    """Owns `~/timing`, `~/deadline_miss` and the statistics in the diagnostics."""

    def __init__(self, node: BaseNode, *, lossless: bool) -> None:
        self._node = node
        self._timing = node.create_output(Timing, "~/timing", lossless=lossless)
        self._miss = node.create_output(Timing, "~/deadline_miss", lossless=lossless)

    def restart(self, executor: str) -> None:
        """On activation."""
        self.misses = self._frames = self._frames_shown = 0
        self._board = BoardFigures(executor)
        self._window = StageWindow()

    def report(
        self, header: Any, clock: StageClock, executor: str, deadline_ms: float, counts: FrameCounts
    ) -> None:
        stamp = stamp_ns(header)
        age_ms = (self._node.get_clock().now().nanoseconds - stamp) / 1e6
        work = {name: ms for name, ms in clock.stages_ms.items() if name != QUEUE_WAIT}
        message = Timing(
            header=header,
            executor=executor,
            queue_wait_ms=clock.stages_ms[QUEUE_WAIT],
            stages=[Stage(name=name, duration_ms=ms) for name, ms in work.items()],
            total_ms=clock.total_ms,
            age_ms=age_ms if stamp and age_ms >= 0 else math.nan,
            deadline_ms=deadline_ms,
            missed=clock.total_ms > deadline_ms,
            **asdict(counts),
        )
        self._timing.publish(message)
        self._frames += 1
        self._window.add({**clock.stages_ms, "total": clock.total_ms})
        if message.missed:
            self.misses += 1
            self._miss.publish(message)
            slowest = max(clock.stages_ms, key=clock.stages_ms.__getitem__)
            self._node.notices.warn(
                f"a frame took {clock.total_ms:.1f} ms against a deadline of {deadline_ms:.1f} ms; "
                f"its longest stage was {slowest}"
            )

    def figures(self) -> dict[str, object]:
        before, self._frames_shown = self._frames_shown, self._frames
        figures = self._board.lap(self._frames_shown - before) | {
            f"{stage}.{statistic}_ms": value
            for stage, summary in self._window.summaries().items()
            for statistic, value in summary._asdict().items()
        }
        return {name: f"{value:.3f}" for name, value in figures.items()}


def stages_of(timing: Any) -> dict[str, float]:
    """Every duration in a Timing message, by name."""
    stages = {stage.name: stage.duration_ms for stage in timing.stages}
    return {QUEUE_WAIT: timing.queue_wait_ms, **stages, "total": timing.total_ms}
