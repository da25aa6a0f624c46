"""A scheduler's status as a table."""

from collections.abc import Sequence

from tiercel.evaluation.table import Table
from tiercel.pipeline.cameras.channel import SchedulerStatus
from tiercel.pipeline.cameras.feed import ENDED

_COLUMNS = "channel", "state", "frames", "served", "a second", "wait s", "worst s", "missed"


def channel_table(status: SchedulerStatus) -> Table:
    """Problems stand above it, where there is room for them."""
    load = f"The deadlines need {status.demand:.1f} of {status.capacity:.1f} detections a second"
    title = [f"Too slow: {status.shortfall}" if status.shortfall else load]
    rows: list[Sequence[str | float]] = []
    for each in status.channels:
        state = "active" if each.active else "quiet"
        if each.problem == ENDED:
            state = "ended"
        elif each.problem:
            state = "failing"
            title.append(f"channel {each.name}: {each.problem}")
        figures = each.received, each.served, each.rate, each.wait, each.worst_wait, each.missed
        rows.append((each.name, state, *figures))
    return Table("\n".join(title), _COLUMNS, rows)
