"""What the detectors can do, as measured, and what deadlines ask of them."""

import math
from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

from tiercel.errors import TiercelError

_WINDOW = 50
_SLOW_RANK = 0.9
_LEAST_ALLOWANCE = 0.15  # of a deadline, for the operating system's jitter
_HEADROOM = 0.9


class AdmissionError(TiercelError):
    """A channel would make the deadlines impossible."""


class _Pace(NamedTuple):
    slow_run: float
    rate: float


class Capacity:
    """`rate` is in frames a second, for all the detectors in use together.

    `seats` counts the channels with each deadline. A seat outlasts its channel by a deadline,
    because the channels queued behind it were promised the pace that it paid for.
    """

    def __init__(self) -> None:
        self.rate = self._slowest = 0.0
        self.seats: Counter[float] = Counter()
        self._vacant_until: dict[float, deque[float]] = {}
        self._durations: dict[Hashable, deque[float]] = {}
        self._paces: dict[Hashable, _Pace] = {}

    def record(self, detector: Hashable, seconds: float) -> None:
        durations = self._durations.setdefault(detector, deque(maxlen=_WINDOW))
        durations.append(seconds)
        slow_run = sorted(durations)[int(_SLOW_RANK * (len(durations) - 1))]
        self._paces[detector] = _Pace(slow_run, len(durations) / sum(durations))
        self._choose_detectors()

    def forget(self, detector: Hashable) -> None:
        self._durations.pop(detector, None)
        self._paces.pop(detector, None)
        self._choose_detectors()

    def uses(self, detector: Hashable) -> bool:
        """A slow one may cost the deadlines more than it brings."""
        return self._paces[detector].slow_run <= self._slowest

    def period(self, deadline: float) -> float:
        """How often a channel must get its turn."""
        return self._period(deadline, self._slowest, self.rate)

    @property
    def demand(self) -> float:
        """Frames a second that the deadlines need."""
        return self._demand(self._slowest, self.rate)

    def check_room(self, *deadlines: float) -> None:
        seats, wanted = self.seats, Counter(deadlines)
        vacant = Counter({deadline: len(each) for deadline, each in self._vacant_until.items()})
        self.seats = seats + (wanted - vacant)
        self._choose_detectors()
        shortfall, self.seats = self.shortfall(_HEADROOM), seats
        self._choose_detectors()
        if shortfall:
            raise AdmissionError(shortfall)

    def seat(self, deadline: float) -> None:
        if vacant := self._vacant_until.get(deadline):
            vacant.pop()
        else:
            self.seats[deadline] += 1
            self._choose_detectors()

    def vacate(self, deadline: float, now: float) -> None:
        vacant = self._vacant_until.setdefault(deadline, deque())
        vacant.append(now + deadline)
        if len(vacant) == self.seats[deadline]:
            del self.seats[deadline], self._vacant_until[deadline]

    def free_seats(self, now: float) -> None:
        for deadline, vacant in list(self._vacant_until.items()):
            while vacant and vacant[0] <= now:
                vacant.popleft()
                self.seats[deadline] -= 1
            if not vacant:
                del self._vacant_until[deadline]

    def shortfall(self, usable: float = 1.0) -> str:
        """The arithmetic, if the deadlines need more than that share of the detectors."""
        demand = self.demand
        if demand <= usable * self.rate:
            return ""
        if not self.rate:
            return "no detector is answering"
        advice = "Lengthen the deadline, or use a smaller model"
        if demand == math.inf:
            shortest = min(self.seats)
            return (
                f"a detection takes {self._slowest:.3f} s, so waiting for a detector and then for "
                f"its result can take {shortest - self.period(shortest):.3f} s, and the deadline "
                f"is {shortest:g} s. {advice}"
            )
        terms = " + ".join(
            f"{count} / {self.period(deadline):.3f} s" for deadline, count in self.seats.items()
        )
        share = f", of which {usable:.0%} may be promised" if usable < 1 else ""
        return (
            f"{self.seats.total()} channels need {terms} = {demand:.1f} detections a second "
            f"(each deadline, less the time to wait for a detector and its result), and the "
            f"detectors make {self.rate:.1f}{share}. {advice} or more detectors"
        )

    def _period(self, deadline: float, slowest: float, rate: float) -> float:
        # The rest of the deadline is for a detector to come free, for one channel of each other
        # deadline to go first, and for the detection itself.
        queueing = (len(self.seats) - 1) / rate if rate else 0.0
        return deadline - max(2 * slowest + queueing, _LEAST_ALLOWANCE * deadline)

    def _demand(self, slowest: float, rate: float) -> float:
        periods = ((n, self._period(each, slowest, rate)) for each, n in self.seats.items())
        return math.fsum(n / period if period > 0 else math.inf for n, period in periods)

    def _choose_detectors(self) -> None:
        """The quickest ones, as many as leave the most to spare."""
        self.rate = self._slowest = rate = 0.0
        most = -math.inf
        for slow_run, own_rate in sorted(self._paces.values()):
            rate += own_rate
            spare = rate - self._demand(slow_run, rate)
            if spare >= most:
                most, self._slowest, self.rate = spare, slow_run, rate
