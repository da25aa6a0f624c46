"""Colour histograms of a patch, from four pixels of each cell."""

import numpy as np

from tiercel.executors.compile import kernel, rule
from tiercel.image import Image
from tiercel.tracking.steps import CELL, COLOUR_BITS, Floats

_UNSEEN = np.float32(1e-4)  # a colour rarer than this is not the target's
_FADED = np.float32(1e-12)  # a bin is emptied before it reaches the slow subnormal numbers


@rule
def _bin(patches: Image, row: int, column: int, corner: int) -> np.uint64:
    y, x = row * CELL + 1 + corner // 2 * 2, column * CELL + 1 + corner % 2 * 2
    index = np.int64(0)
    for channel in range(3):
        index = index << COLOUR_BITS | np.int64(patches[channel, 0, y, x]) >> (8 - COLOUR_BITS)
    return np.uint64(index)


@kernel
def count_colours(patches: Image, weights: Floats, histograms: Floats, rate: float) -> None:
    keep, share = np.float32(1 - rate), np.float32(rate / 4)
    for side in range(2):
        for index in range(histograms.shape[1]):
            count = histograms[side, index]
            histograms[side, index] = count * keep if count > _FADED else np.float32(0)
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
                target = histograms[0, index]
                mean += target / (target + histograms[1, index] + _UNSEEN)
            likelihood[row, column] = mean / 4
