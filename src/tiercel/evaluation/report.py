"""The report of a demo, replay or benchmark: one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import tiercel
from tiercel.evaluation.latency_chart import latency_chart
from tiercel.evaluation.markup import tag
from tiercel.evaluation.samples import Sample
from tiercel.evaluation.table import Table, cell_text, latency_table
from tiercel.evaluation.timings import TOTAL, Timings
from tiercel.executors.machine import describe_machine
from tiercel.outputs import new_output

REPORT = "report.html"

_NO_NETWORK = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_UNFOLDED = 4  # timing views under one table


@dataclass(frozen=True)
class Report:
    """`problems` are shown first. Each table is followed by the timings that it carries."""

    title: str
    facts: Mapping[str, str]
    tables: Sequence[Table]
    samples: Sequence[Sample] = ()
    problems: Sequence[str] = ()

    def write(self, path: Path, *, overwrite: bool = False) -> None:
        root = tag("html", self._head(), self._body(), lang="en")
        page = tostring(root, "unicode", method="html")
        with new_output(path, overwrite=overwrite) as draft:
            draft.write_text(f"<!doctype html>\n{page}\n", "utf-8", errors="replace")

    def _head(self) -> Element:
        style = Element("style")
        style.text = resources.files(__package__).joinpath("report.css").read_text("utf-8")
        return tag(
            "head",
            tag("meta", charset="utf-8"),
            tag("meta", http_equiv="Content-Security-Policy", content=_NO_NETWORK),
            tag("meta", name="viewport", content="width=device-width"),
            tag("title", self.title),
            style,
        )

    def _body(self) -> Element:
        machine = "; ".join([*describe_machine().values(), f"Tiercel {tiercel.__version__}"])
        facts = {**self.facts, "Machine": machine}
        terms = (part for name in facts for part in (tag("dt", name), tag("dd", facts[name])))
        body = tag("body", tag("h1", self.title), tag("dl", *terms))
        if self.problems:
            body.append(tag("section.problems", *(tag("p", each) for each in self.problems)))
        body.extend(map(_section, self.tables))
        if self.samples:
            pictures = tag("div.samples", *map(_picture, self.samples))
            body.append(tag("section", tag("h2", "Sample frames"), pictures))
        return body


def _section(table: Table) -> Element:
    views = [_timing_view(name, each) for name, each in table.timings.items() if each.answered]
    for view in views if len(views) <= _MOST_UNFOLDED else views[:1]:
        view.set("open", "")
    return tag("section", tag("h2", table.title), _table(table), *views)


def _timing_view(name: str, timings: Timings) -> Element:
    summaries = timings.summaries()
    total = summaries[TOTAL]
    executor = f"on {timings.executor}: " if timings.executor else ""
    gist = f"{executor}mean {total.mean:.2f} ms, p99 {total.p99:.2f}, worst {total.worst:.2f}"
    stages = latency_table("Stages, ms", summaries)
    columns = ("ms", "at s", "longest stage", "its ms")[: 4 if len(summaries) > 1 else 2]
    slowest = Table("Slowest frames", columns, [each[: len(columns)] for each in timings.slowest()])
    return tag(
        "details",
        tag("summary", name, tag("small", gist)),
        latency_chart(timings),
        tag("div.pair", *(_table(each, tag("caption", each.title)) for each in (stages, slowest))),
    )


def _table(table: Table, *caption: Element) -> Element:
    columns = zip(table.columns, *table.rows, strict=True)
    kinds = [".text" if all(isinstance(value, str) for value in each) else "" for each in columns]

    def cells(name: str, values: Sequence[str | float]) -> list[Element]:
        return [tag(name + kind, cell_text(each)) for kind, each in zip(kinds, values, strict=True)]

    rows = (tag("tr.total" if row[0] == TOTAL else "tr", *cells("td", row)) for row in table.rows)
    head = tag("thead", tag("tr", *cells("th", table.columns)))
    return tag("div.scroll", tag("table", *caption, head, tag("tbody", *rows)))


def _picture(sample: Sample) -> Element:
    source = f"data:image/jpeg;base64,{base64.b64encode(sample.jpeg).decode()}"
    picture = tag("img", src=source, alt="A frame with its results drawn on it")
    return tag("figure", picture, tag("figcaption", sample.caption))
