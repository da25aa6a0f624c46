"""Latency over time against the deadline, as SVG."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tiercel.evaluation.markup import tag
from tiercel.evaluation.timings import Span, Timings

_WIDTH, _HEIGHT = 1000, 236
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 975, 12, 200
_GAP_HEIGHT = 10  # of the marks for unanswered frames, under the plot
_FAR_DEADLINE = 20  # times the worst frame; to draw it would flatten all else


class _Axis(NamedTuple):
    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        return self.start + (self.end - self.start) * value / self.ticks[-1]


def latency_chart(timings: Timings) -> Element:
    """Each point is a span of frames. Its worst one is drawn, so no peak is averaged away."""
    spans = timings.spans
    worst = max(each.worst_ms for each in spans)
    timed = [each for each in spans if each.deadline_ms <= _FAR_DEADLINE * worst]
    highest = max([worst, *(each.deadline_ms for each in timed)])
    x = _Axis(_ticks(max(each.seconds for each in spans), 12), _LEFT, _RIGHT)
    y = _Axis(_ticks(highest * 1.02, 5), _BOTTOM, _TOP)

    def line(kind: str, points: Iterable[tuple[float, float]]) -> Element:
        pairs = [f"{x.at(seconds):.1f},{y.at(ms):.1f}" for seconds, ms in points]
        return tag(f"polyline.{kind}", points=" ".join([*pairs[:1], *pairs]))  # a dot, if alone

    shapes = [*_grid(x, y), line("latency", ((each.seconds, each.worst_ms) for each in spans))]
    keys = {"latency": "each frame"}
    if timings.frames_a_span > 1:
        shapes.append(line("mean", ((each.seconds, each.sum_ms / each.frames) for each in spans)))
        keys = {"latency": f"worst of {timings.frames_a_span} frames", "mean": "their mean"}
    if timed:
        shapes.append(line("deadline", ((each.seconds, each.deadline_ms) for each in timed)))
        keys["deadline"] = "deadline"
    elif math.isfinite(timings.deadline_ms):
        keys["deadline"] = f"deadline: {timings.deadline_ms:.1f} ms, far above"
    if timings.missed:
        keys["miss"] = "missed it"
    if any(each.unanswered for each in spans):
        keys["gap"] = "frames without a result"
    shapes += [mark for span in spans for mark in _marks(span, x, y)]
    label = f"Latency over time; the worst frame took {worst:.2f} ms"
    return tag(
        "figure.chart",
        tag("svg", *shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label),
        tag("figcaption", *(tag(f"span.key.{kind}", text) for kind, text in keys.items())),
    )


def _ticks(highest: float, most: int) -> list[float]:
    """Round numbers from 0 to `highest` or just beyond."""
    least = (highest if highest > 0 else 1) / most
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(each * decade for each in (1, 2, 5, 10) if each * decade >= least)
    return [at * step for at in range(math.ceil(least * most / step) + 1)]


def _grid(x: _Axis, y: _Axis) -> Iterator[Element]:
    for ms in y.ticks:
        yield tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=y.at(ms), y2=y.at(ms))
        yield tag("text", f"{ms:g} ms", x=_LEFT - 8, y=y.at(ms) + 4, text_anchor="end")
    for seconds in x.ticks:
        yield tag("text", f"{seconds:g} s", x=x.at(seconds), y=_HEIGHT - 6, text_anchor="middle")


def _marks(span: Span, x: _Axis, y: _Axis) -> Iterator[Element]:
    place, when = x.at(span.seconds), f"at {span.seconds:.2f} s"
    if span.missed:
        hint = tag("title", f"{span.worst_ms:.1f} ms {when}; {span.missed} late")
        yield tag("circle.miss", hint, cx=place, cy=y.at(span.worst_ms), r=3.5)
    if span.unanswered:
        hint = tag("title", f"{span.unanswered} without a result {when}")
        yield tag("rect.gap", hint, x=place - 1, y=_BOTTOM + 4, width=2, height=_GAP_HEIGHT)
