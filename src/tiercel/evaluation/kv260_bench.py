"""The cycles of each KV260 core and, where there is a sensor, the energy of a frame."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tiercel.box import Box
from tiercel.evaluation.initialization_bench import rendered_sequence
from tiercel.evaluation.kv260_trials import TRIALS
from tiercel.evaluation.table import Table
from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.layout import CLOCK_HZ
from tiercel.foreground.mixture import GaussianMixture
from tiercel.image import Image
from tiercel.initialization.initializer import MapInitializer
from tiercel.realtime.power import Consumption, EnergyMeter
from tiercel.tracking.kcf import KcfTracker

_SAMPLE_SECONDS = 0.02

Step = Callable[[Image], object]


def cycles(board: Board) -> Table:
    table = Table(
        f"Cycles of each core on {board.executor}",
        ("core", "job", "cycles", f"ms at {CLOCK_HZ // 10**6} MHz"),
    )
    for trial in TRIALS:
        count = trial.cycles(board)
        table.rows.append((trial.core.name, trial.job, count, 1e3 * count / CLOCK_HZ))
    return table


def energy(sensor: Path, executors: Sequence[str], seconds: float) -> Table:
    """Each algorithm takes frames as fast as it can, for so many `seconds`."""
    sequence = rendered_sequence()
    frames = sequence.read()
    height, width = frames[0].shape[:2]

    def tracking(executor: str) -> Step:
        tracker = KcfTracker(executor=executor)
        tracker.start(frames[0], Box(width / 2 - 32, height / 2 - 32, 64, 64))
        return tracker.update

    def initializing(executor: str) -> Step:
        initializer = MapInitializer(sequence.camera, executor=executor)

        def step(frame: Image) -> None:
            if initializer.add(frame).map:
                initializer.reset()

        return step

    algorithms: dict[str, Callable[[str], Step]] = {
        "mixture": lambda executor: GaussianMixture(executor=executor).apply,
        "KCF": tracking,
        "initializer": initializing,
    }
    table = Table(
        f"Energy of the whole module, at {width}x{height}",
        ("algorithm", "executor", "power W", "energy mJ per frame"),
    )
    for (name, make), executor in itertools.product(algorithms.items(), executors):
        used = _measure(sensor, make(executor), frames + frames[::-1], seconds)
        if used and used.millijoules_per_frame is not None:
            table.rows.append((name, executor, used.watts, used.millijoules_per_frame))
    return table


def _measure(sensor: Path, step: Step, frames: list[Image], seconds: float) -> Consumption | None:
    """A thread takes the readings: between frames they would see only the idle board."""
    step(frames[0])
    meter, done, count = EnergyMeter(sensor), threading.Event(), 0

    def sample() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            meter.sample()

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        end = time.monotonic() + seconds
        while not count or time.monotonic() < end:
            count += 1
            step(frames[count % len(frames)])
    finally:
        done.set()
        sampler.join()
    return meter.lap(count)
