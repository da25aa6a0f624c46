"""A scheduler's status as a table."""

from tiercel.evaluation.table import Table
from tiercel.pipeline.cameras.channel import SchedulerStatus


def channel_table(status: SchedulerStatus) -> Table:
    title = f"The deadlines need {status.demand:.1f} of {status.capacity:.1f} detections a second"
    columns = (
        "channel",
        "input",
        "frames",
        "served",
        "a second",
        "wait s",
        "worst s",
        "missed",
        "state",
    )
    table = Table(f"Too slow: {status.shortfall}" if status.shortfall else title, columns)
    for each in status.channels:
        state = each.problem or ("active" if each.active else "quiet")
        figures = each.received, each.served, each.rate, each.wait, each.worst_wait, each.missed
        table.rows.append((each.name, each.input, *figures, state))
    return table
