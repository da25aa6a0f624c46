"""Time contenders in turns, so that a change in the machine's speed affects all alike."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tiercel.image import Image

# Wraps a loop, to show its progress under a description.
Progress = Callable[[Iterable[Any], str], Iterable[Any]]


def interleaved_ms(
    contenders: Sequence[Callable[[Image], object]], frames: Iterable[Image]
) -> list[float]:
    """Each one's median time, without the first third of the frames, when models still grow."""
    times = [time_each(contenders, frame) for frame in frames]
    return [statistics.median(column) for column in zip(*times[len(times) // 3 :], strict=True)]


def time_each(contenders: Sequence[Callable[[Image], object]], frame: Image) -> list[float]:
    return [_elapsed_ms(contender, frame) for contender in contenders]


def median_ms(work: Callable[[], object], rounds: int, warm_ups: int = 1) -> float:
    times = [_elapsed_ms(work) for _ in range(warm_ups + rounds)]
    return statistics.median(times[warm_ups:])


def _elapsed_ms(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1e3
