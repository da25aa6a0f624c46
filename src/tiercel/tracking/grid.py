"""Fit a grid of cells to a rectangle, and find a peak between its points."""

import math
from typing import Any

from tiercel.executors.compile import rule
from tiercel.tracking.scalars import like


def fit_grid(width: float, height: float, cells: int, least: int) -> tuple[int, int]:
    """About `cells` in all, as square as `least` on each side allows: (rows, columns)."""
    rows = min(max(round(math.sqrt(cells * height / width)), least), cells // least)
    return rows, round(cells / rows)


@rule
def peak_offset(before: Any, peak: Any, after: Any) -> Any:
    """Where the parabola through three values is highest, from the middle one."""
    bend, half = peak + peak - before - after, like(peak, 0.5)
    if bend > like(peak, 1e-6):
        return min(max((after - before) / (bend + bend), -half), half)
    return like(peak, 0.0)


@rule
def signed(index: int, size: int) -> int:
    """An index round a circle, as the shorter distance from 0."""
    return index - size if 2 * index >= size else index
