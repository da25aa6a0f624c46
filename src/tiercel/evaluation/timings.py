"""The timings of a run of any length, in bounded memory."""

import bisect
import heapq
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tiercel.frames.frame import DEFAULT_RATE
from tiercel.realtime.statistics import Summary

TOTAL = "total"
AGE = "age"  # since the frame's stamp, so no part of the total
MAX_SPANS = 600

_SLOWEST_KEPT = 5
_BIN_WIDTH = math.log(1.005)
_SHORTEST_MS = 1e-6


class Durations:
    """Exact but for the percentiles: each is a duration that occurred, at most 0.5% too high."""

    def __init__(self) -> None:
        self.count = 0
        self._mean = self._squares = 0.0
        self._best = math.inf
        self._bins: dict[int, tuple[int, float]] = {}  # how many fell in each, and the longest

    def add(self, ms: float) -> None:
        self.count += 1
        step = ms - self._mean
        self._mean += step / self.count
        self._squares += step * (ms - self._mean)
        self._best = min(self._best, ms)
        key = math.floor(math.log(max(ms, _SHORTEST_MS)) / _BIN_WIDTH)
        count, longest = self._bins.get(key, (0, ms))
        self._bins[key] = count + 1, max(longest, ms)

    def summary(self) -> Summary:
        counts, longest = zip(*(self._bins[key] for key in sorted(self._bins)), strict=True)
        ranks = list(itertools.accumulate(counts))
        median, p99 = (longest[bisect.bisect_left(ranks, self.count * n / 100)] for n in (50, 99))
        deviation = math.sqrt(self._squares / self.count)
        return Summary(self._mean, deviation, self._best, median, p99, longest[-1])


@dataclass(frozen=True)
class Span:
    """Frames that follow each other, as one point of a chart."""

    seconds: float  # when the worst of them came
    worst_ms: float
    deadline_ms: float  # the worst one's
    sum_ms: float
    frames: int
    missed: int
    unanswered: int  # frames before or between these that got no result

    def joined(self, later: "Span") -> "Span":
        worst = max(self, later, key=lambda each: each.worst_ms)
        return Span(
            worst.seconds,
            worst.worst_ms,
            worst.deadline_ms,
            self.sum_ms + later.sum_ms,
            self.frames + later.frames,
            self.missed + later.missed,
            self.unanswered + later.unanswered,
        )


class SlowFrame(NamedTuple):
    """One of the slowest, with the stage that took longest."""

    total_ms: float
    seconds: float
    stage: str
    stage_ms: float


class Timings:
    """Of one node or contender. Its `spans` get longer as frames are added."""

    def __init__(self, executor: str = "") -> None:
        self.executor = executor
        self.spans: list[Span] = []
        self.frames_a_span = 1
        self.answered = self.missed = 0
        self.deadline_ms = math.nan
        self.unanswered: dict[str, int] = {}
        self._stages: dict[str, Durations] = {}
        self._slowest: list[SlowFrame] = []

    @classmethod
    def of(cls, totals_ms: Iterable[float]) -> "Timings":
        """As if these frames had come from a 30 Hz camera."""
        timings = cls()
        for at, ms in enumerate(totals_ms):
            timings.add(at / DEFAULT_RATE, {TOTAL: ms}, 1e3 / DEFAULT_RATE)
        return timings

    def add(
        self,
        seconds: float,
        durations_ms: Mapping[str, float],
        deadline_ms: float = math.nan,
        unanswered: Mapping[str, int] | None = None,
    ) -> None:
        """One answered frame, with a `TOTAL`. `unanswered` counts each other fate so far."""
        self._add_stages(durations_ms)
        total = durations_ms[TOTAL]
        missed, before = total > deadline_ms, sum(self.unanswered.values())
        self.answered, self.missed = self.answered + 1, self.missed + missed
        self.deadline_ms = deadline_ms
        self.unanswered.update(unanswered or {})
        gap = sum(self.unanswered.values()) - before
        self._add_span(Span(seconds, total, deadline_ms, total, 1, missed, gap))
        parts = [name for name in durations_ms if name not in (TOTAL, AGE)]
        longest = max(parts, key=durations_ms.__getitem__, default=TOTAL)
        heapq.heappush(self._slowest, SlowFrame(total, seconds, longest, durations_ms[longest]))
        if len(self._slowest) > _SLOWEST_KEPT:
            heapq.heappop(self._slowest)

    def summaries(self) -> dict[str, Summary]:
        return {name: each.summary() for name, each in self._stages.items() if each.count}

    def slowest(self) -> list[SlowFrame]:
        return sorted(self._slowest, reverse=True)

    def _add_stages(self, durations_ms: Mapping[str, float]) -> None:
        if not durations_ms.keys() <= self._stages.keys():
            order, place = list(self._stages), 0
            for name in durations_ms:  # a new stage goes after the one that ran before it
                if name not in order:
                    order.insert(place, name)
                place = order.index(name) + 1
            self._stages = {name: self._stages.get(name, Durations()) for name in order}
        for name, ms in durations_ms.items():
            if math.isfinite(ms):
                self._stages[name].add(ms)

    def _add_span(self, span: Span) -> None:
        if self.spans and self.spans[-1].frames < self.frames_a_span:
            self.spans[-1] = self.spans[-1].joined(span)
            return
        if len(self.spans) == MAX_SPANS:
            self.spans = list(map(Span.joined, self.spans[::2], self.spans[1::2]))
            self.frames_a_span *= 2
        self.spans.append(span)
