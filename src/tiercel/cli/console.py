"""Print results and progress. Users' text is never read as markup."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

from rich import box, progress, table
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from tiercel.evaluation.table import Table, cell_text
from tiercel.frames.redaction import redact

T = TypeVar("T")

_results = Console(markup=False, emoji=False, highlight=False)
_messages = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str) -> None:
    _results.print(redact(text), soft_wrap=True)


def warn(text: str) -> None:
    _messages.print(redact(text), soft_wrap=True)


def show(results: Table) -> None:
    _results.print(_rendered(results))


@contextlib.contextmanager
def live_table(current: Callable[[], Table]) -> Iterator[None]:
    """Redrawn each second on a terminal, and printed once at the end."""
    with Live(
        get_renderable=lambda: _rendered(current()),
        console=_messages,
        auto_refresh=_messages.is_terminal,
        refresh_per_second=1,
        transient=True,
    ):
        yield
    show(current())


def _rendered(results: Table) -> Group:
    shown = table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name, sample in zip(results.columns, results.rows[0], strict=True):
        shown.add_column(
            name, justify="left" if isinstance(sample, str) else "right", overflow="fold"
        )
    for row in results.rows:
        shown.add_row(*map(cell_text, row))
    return Group(Text(results.title, style="bold"), shown)


@contextlib.contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yields the function that advances it. It shows on a terminal only."""
    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    hidden = not _messages.is_terminal
    with progress.Progress(
        *columns, console=_messages, transient=True, disable=hidden, refresh_per_second=2
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda: bars.advance(task)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar(description, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance()
