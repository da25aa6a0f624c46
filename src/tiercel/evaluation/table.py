"""A table of results, apart from how it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tiercel.realtime.statistics import Summary

TimedRow = tuple[str, float, float | str]  # what, its median time and its target
NO_TARGET = ""


@dataclass(frozen=True)
class Table:
    """Cells are text or numbers; a column's name gives its unit."""

    title: str
    columns: Sequence[str]
    rows: list[Sequence[str | float]] = field(default_factory=list)


def latency_table(title: str, summaries: Mapping[str, Summary]) -> Table:
    rows: list[Sequence[str | float]] = [(name, *each) for name, each in summaries.items()]
    return Table(title, ("stage", *Summary._fields), rows)
