"""One camera as the schedule sees it. Times are in seconds, on any one clock."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from tiercel.frames.frame import Frame

_RESULTS_KEPT = 32
_RATE_SECONDS = 5.0


class Capture(NamedTuple):
    """The newest frame, and since when this or an earlier one has waited."""

    frame: Frame
    time: float
    waiting_since: float
    returned: bool = False  # a detector has already failed on it


class ChannelStatus(NamedTuple):
    """As the ChannelStatus message."""

    name: str
    input: str
    problem: str
    active: bool
    deadline: float
    rate: float
    wait: float
    worst_wait: float
    received: int
    served: int
    missed: int


class SchedulerStatus(NamedTuple):
    """`shortfall` is the arithmetic if the detectors are too slow for the deadlines."""

    capacity: float
    demand: float
    shortfall: str
    channels: list[ChannelStatus]
    detector_problems: dict[str, str]


@dataclass(eq=False)
class Channel:
    """`interval` is the least time between two services."""

    name: str
    input: str
    deadline: float
    interval: float
    added: float
    problem: str = ""
    capture: Capture | None = None
    in_service: bool = False
    removed: bool = False
    last_started: float = -math.inf
    resting_until: float = -math.inf
    active_until: float = -math.inf
    wait: float = 0.0
    worst_wait: float = 0.0
    received: int = 0
    dropped: int = 0
    rejected: int = 0
    served: int = 0
    missed: int = 0
    _results: deque[float] = field(default_factory=lambda: deque(maxlen=_RESULTS_KEPT))

    @property
    def seniority(self) -> float:
        """Lower goes first. A newcomer joins at the back, so that it delays nobody."""
        return max(self.last_started, self.added)

    def count_result(self, waiting_since: float, now: float) -> None:
        self.wait = now - waiting_since
        self.worst_wait = max(self.worst_wait, self.wait)
        self.served += 1
        self.missed += self.wait > self.deadline
        self._results.append(now)

    def status(self, now: float) -> ChannelStatus:
        forgotten = self._results[0] if len(self._results) == _RESULTS_KEPT else self.added
        since = max(forgotten, now - max(_RATE_SECONDS, 3 * self.deadline))
        rate = sum(each > since for each in self._results) / (now - since) if now > since else 0.0
        # A frame that is still waiting counts as soon as it is late.
        waiting = now - self.capture.waiting_since if self.capture else 0.0
        late = waiting > self.deadline
        return ChannelStatus(
            *(self.name, self.input, self.problem, now < self.active_until, self.deadline, rate),
            *(waiting if late else self.wait, max(self.worst_wait, waiting)),
            *(self.received, self.served, self.missed + late),
        )
