"""Fit a grid of cells to a rectangle, and find a peak between its points."""

import math


def fit_grid(width: float, height: float, cells: int, least: int) -> tuple[int, int]:
    """About `cells` in all, as square as `least` on each side allows: (rows, columns)."""
    rows = min(max(round(math.sqrt(cells * height / width)), least), cells // least)
    return rows, round(cells / rows)


def peak_offset(before: float, peak: float, after: float) -> float:
    """Where the parabola through three values is highest, from the middle one."""
    bend = 2 * peak - before - after
    return min(max((after - before) / (2 * bend), -0.5), 0.5) if bend > 1e-6 else 0.0


def signed(index: int, size: int) -> int:
    """An index round a circle, as the shorter distance from 0."""
    return index - size if 2 * index >= size else index
