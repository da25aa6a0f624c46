"""A table of results, apart from how it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tiercel.evaluation.timings import Timings
from tiercel.frames.redaction import redact
from tiercel.realtime.statistics import Summary

TimedRow = tuple[str, float, float | str]  # what, its median time and its target
NO_TARGET = ""


@dataclass(frozen=True)
class Table:
    """Cells are text or numbers; a column's name gives its unit.

    `timings` are those of the single frames behind the figures, by name, for a report to draw.
    """

    title: str
    columns: Sequence[str]
    rows: list[Sequence[str | float]] = field(default_factory=list)
    timings: dict[str, Timings] = field(default_factory=dict)


def cell_text(value: str | float) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 1 else f"{value:.2f}"
    return redact(str(value))


def latency_table(title: str, summaries: Mapping[str, Summary]) -> Table:
    rows: list[Sequence[str | float]] = [(name, *each) for name, each in summaries.items()]
    return Table(title, ("stage", *Summary._fields), rows)


def fates_table(sent: int, nodes: Mapping[str, Timings]) -> Table:
    """What became of the frames. It carries the nodes' timings."""
    fates = list(dict.fromkeys(fate for each in nodes.values() for fate in each.unanswered))
    columns = ("node", "answered", *fates, "deadline ms", "missed")
    table = Table(f"Of {sent} frames sent", columns, timings=dict(nodes))
    for name, each in nodes.items():
        counts = (each.unanswered.get(fate, 0) for fate in fates)
        table.rows.append((name, each.answered, *counts, each.deadline_ms, each.missed))
    return table


def stage_tables(nodes: Mapping[str, Timings]) -> list[Table]:
    return [
        latency_table(f"Latency of {name} on {each.executor}, in ms", each.summaries())
        for name, each in nodes.items()
        if each.answered
    ]
