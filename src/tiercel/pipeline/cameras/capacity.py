"""What the detectors can do, as measured, and what deadlines ask of them."""

import math
from collections import Counter, deque
from collections.abc import Hashable

from tiercel.errors import TiercelError

_WINDOW = 50
_SLOW_RANK = 0.9
_LEAST_ALLOWANCE = 0.15  # of a deadline, for the operating system's jitter
_HEADROOM = 0.9


class AdmissionError(TiercelError):
    """A channel would make the deadlines impossible."""


class Capacity:
    """`rate` is in frames a second, for all detectors together."""

    def __init__(self) -> None:
        self.rate = self.slowest = 0.0
        self.deadlines: Counter[float] = Counter()  # how many channels have each
        self._durations: dict[Hashable, deque[float]] = {}
        self._rates: dict[Hashable, float] = {}
        self._slow_runs: dict[Hashable, float] = {}

    def record(self, detector: Hashable, seconds: float) -> None:
        durations = self._durations.setdefault(detector, deque(maxlen=_WINDOW))
        durations.append(seconds)
        self._rates[detector] = len(durations) / sum(durations)
        self._slow_runs[detector] = sorted(durations)[int(_SLOW_RANK * (len(durations) - 1))]
        self._add_up()

    def forget(self, detector: Hashable) -> None:
        for each in (self._durations, self._rates, self._slow_runs):
            each.pop(detector, None)
        self._add_up()

    def period(self, deadline: float) -> float:
        """How often a channel must get its turn.

        The rest of the deadline is for a detector to come free, for one channel of each other
        deadline to go first, and for the detection itself.
        """
        queueing = (len(self.deadlines) - 1) / self.rate if self.rate else 0.0
        return deadline - max(2 * self.slowest + queueing, _LEAST_ALLOWANCE * deadline)

    @property
    def demand(self) -> float:
        """Frames a second that the deadlines need."""
        periods = ((count, self.period(deadline)) for deadline, count in self.deadlines.items())
        return sum(count / period if period > 0 else math.inf for count, period in periods)

    def admit(self, *deadlines: float) -> None:
        self.deadlines.update(deadlines)
        if shortfall := self.shortfall(_HEADROOM):
            self.release(*deadlines)
            raise AdmissionError(shortfall)

    def release(self, *deadlines: float) -> None:
        self.deadlines -= Counter(deadlines)

    def shortfall(self, usable: float = 1.0) -> str:
        """The arithmetic, if the deadlines need more than that share of the detectors."""
        demand = self.demand
        if demand <= usable * self.rate:
            return ""
        if not self.rate:
            return "no detector is answering"
        shortest = min(self.deadlines)
        allowance = shortest - self.period(shortest)
        advice = "Lengthen the deadline, or use a smaller model or more detectors"
        if demand == math.inf:
            return (
                f"a detection takes {self.slowest:.3f} s, so waiting for a detector and then for "
                f"its result can take {allowance:.3f} s, and the deadline is {shortest:g} s. "
                f"{advice}"
            )
        terms = " + ".join(
            f"{count} / {self.period(deadline):.3f} s" for deadline, count in self.deadlines.items()
        )
        share = f", of which {usable:.0%} may be promised" if usable < 1 else ""
        return (
            f"{self.deadlines.total()} channels need {terms} = {demand:.1f} detections a second "
            f"(each deadline, less the time to wait for a detector and its result), and the "
            f"detectors make {self.rate:.1f}{share}. {advice}"
        )

    def _add_up(self) -> None:
        self.rate = sum(self._rates.values())
        self.slowest = max(self._slow_runs.values(), default=0.0)
