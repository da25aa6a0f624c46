"""One checked job for each core: the board's self-test, and the benchmark of its cycles."""

from collections.abc import Callable
from typing import NamedTuple

from tiercel.errors import DeviceError, ExecutorError
from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.cores import CORRELATION, CROP, HAMMING, MIXTURE, NORMALIZE
from tiercel.executors.kv260.layout import CoreLayout
from tiercel.foreground.kv260_reference import try_mixture
from tiercel.initialization.kv260 import try_matching, try_normalize
from tiercel.tracking.kv260_correlation import try_correlation
from tiercel.tracking.kv260_crop import try_crop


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


TRIALS: list[Trial] = [
    Trial(CROP, "255x255 BGR patch", try_crop),
    Trial(CORRELATION, "29x29x256 by 5x5x256", try_correlation),
    Trial(NORMALIZE, "2,000 points in each frame", try_normalize),
    Trial(HAMMING, "1,500 by 1,500 features, radius 100", try_matching),
    Trial(MIXTURE, "320x240 BGR frame", try_mixture),
]


def self_test(board: Board) -> str:
    """Try every core, so that one fault hides no other."""
    findings, failed = [], False
    for trial in TRIALS:
        try:
            findings.append(f"{trial.core.name} is right, in {trial.cycles(board)} cycles")
        except ExecutorError as error:
            findings.append(f"{trial.core.name} FAILS: {error}")
            failed = True
    if failed:
        raise DeviceError("; ".join(findings))
    return "; ".join(findings)
