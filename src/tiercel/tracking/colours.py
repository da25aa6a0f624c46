"""Colour histograms of a patch, from four pixels of each cell."""

from typing import Any

import numpy as np

from tiercel.executors.compile import kernel, rule
from tiercel.image import Image
from tiercel.tracking.steps import CELL, COLOUR_BITS, Floats

BINS = 1 << 3 * COLOUR_BITS
_UNSEEN = np.float32(1e-4)  # a colour rarer than this is not the target's
_FADED = np.float32(1e-12)  # a bin is emptied before it reaches the slow subnormal numbers


@rule
def corner_pixel(row: int, column: int, corner: int) -> tuple[int, int]:
    return row * CELL + 1 + corner // 2 * 2, column * CELL + 1 + corner % 2 * 2


@rule
def colour_bin(blue: Any, green: Any, red: Any) -> Any:
    index = np.int64(0)
    for level in blue, green, red:
        index = index << COLOUR_BITS | np.int64(level) >> (8 - COLOUR_BITS)
    return index


@rule
def faded(count: np.float32, keep: np.float32) -> np.float32:
    return count * keep if count > _FADED else np.float32(0)


@rule
def likelihood_of(in_target: np.float32, outside: np.float32) -> np.float32:
    return in_target / (in_target + outside + _UNSEEN)


@rule
def _bin(patches: Image, row: int, column: int, corner: int) -> np.uint64:
    y, x = corner_pixel(row, column, corner)
    return np.uint64(colour_bin(patches[0, 0, y, x], patches[1, 0, y, x], patches[2, 0, y, x]))


@kernel
def count_colours(patches: Image, weights: Floats, histograms: Floats, rate: float) -> None:
    keep, share = np.float32(1 - rate), np.float32(rate / 4)
    for side in range(2):
        for index in range(histograms.shape[1]):
            histograms[side, index] = faded(histograms[side, index], keep)
        for row in range(weights.shape[1]):
            for column in range(weights.shape[2]):
                weight = weights[side, row, column] * share
                for corner in range(4 if weight else 0):
                    histograms[side, _bin(patches, row, column, corner)] += weight


@kernel
def colour_likelihood(patches: Image, histograms: Floats, likelihood: Floats) -> None:
    for row in range(likelihood.shape[0]):
        for column in range(likelihood.shape[1]):
            mean = np.float32(0)
            for corner in range(4):
                index = _bin(patches, row, column, corner)
                mean += likelihood_of(histograms[0, index], histograms[1, index])
            likelihood[row, column] = mean / 4
