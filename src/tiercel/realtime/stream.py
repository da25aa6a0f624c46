"""What a stream's arrival times, stamps and sequence numbers say about it."""

import math
import statistics
from collections import deque
from collections.abc import Hashable

_ARRIVALS_KEPT = 32
_INTERVALS_AVERAGED = 4  # evens out frames that arrive in pairs; the median then ignores pauses
_PUBLISHERS_KEPT = 16


class PeriodMeter:
    """Measures the time between frames. `period_ms` is NaN until five have arrived."""

    def __init__(self) -> None:
        self.period_ms = math.nan
        self._arrivals: deque[float] = deque(maxlen=_INTERVALS_AVERAGED + 1)
        self._periods: deque[float] = deque(maxlen=_ARRIVALS_KEPT)

    def add(self, arrival: float) -> None:
        self._arrivals.append(arrival)
        if len(self._arrivals) > _INTERVALS_AVERAGED:
            self._periods.append((arrival - self._arrivals[0]) / _INTERVALS_AVERAGED)
            self.period_ms = statistics.median(self._periods) * 1e3


class RewindDetector:
    """Tells a stream that starts again, as a looping bag does, from one wrong stamp."""

    def __init__(self) -> None:
        self._latest: deque[int] = deque([0, 0], maxlen=2)
        self._behind = False

    def rewound(self, stamp: int) -> bool:
        """True once for each rewind, on the second frame in a row that is behind."""
        if stamp == 0:
            return False
        # The lower of two, so that one stamp from the future does not put all others behind.
        behind = stamp < min(self._latest)
        confirmed = behind and self._behind
        self._behind = behind and not confirmed
        if confirmed:
            self._latest.extend((stamp, stamp))
        elif not behind:
            self._latest.append(stamp)
        return confirmed


class GapCounter:
    """Counts the sequence numbers that never arrived, for each publisher apart."""

    def __init__(self) -> None:
        self._last: dict[Hashable, int] = {}

    def missing_before(self, publisher: Hashable, sequence: int) -> int:
        last = self._last.pop(publisher, sequence)
        self._last[publisher] = sequence
        if len(self._last) > _PUBLISHERS_KEPT:
            del self._last[next(iter(self._last))]
        return max(sequence - last - 1, 0)
