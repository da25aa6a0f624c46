"""One checked job for each core: the board's self-test, and the benchmark of its cycles."""

from collections.abc import Callable
from typing import NamedTuple

from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.layout import CoreLayout


class Trial(NamedTuple):
    """`check` runs the `job`, and raises DeviceError unless the result is the reference's."""

    core: CoreLayout
    job: str
    check: Callable[[Board], object]

    def cycles(self, board: Board) -> int:
        """Check the core, and say how long it was busy."""
        driver = board.driver(self.core)
        before = driver.cycles
        self.check(board)
        return driver.cycles - before


TRIALS: list[Trial] = []
