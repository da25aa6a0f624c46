"""ORB features: FAST corners, turned to their intensity centroid, with steered binary tests."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import kernel
from tiercel.executors.lanes import filled, load
from tiercel.executors.simd import LANES, lane_sum, span
from tiercel.image import Image
from tiercel.initialization.corners import BORDER, CornerFinder
from tiercel.initialization.vectors import comparisons

WORDS = 4  # of 64 bits, in a descriptor
_RADIUS = BORDER - 1
_SAMPLES = 64  # a smoothed patch has hardly more independent values, so the tests share these
_HEADINGS = 64


class Features(NamedTuple):
    """In order of x."""

    image: Image  # lightly smoothed
    pixels: NDArray[np.int32]  # (2, N): x and y
    contrasts: NDArray[np.int32]  # FAST scores
    angles: NDArray[np.float32]  # radians, from x towards y
    descriptors: NDArray[np.uint64]  # (WORDS, N)


def _pattern() -> tuple[NDArray[np.complex128], list[list[int]]]:
    """Places on a sunflower spiral, as x + iy, and the pairs of them that are compared."""
    index = np.arange(_SAMPLES)
    places = (
        _RADIUS * ((index + 0.5) / _SAMPLES) ** 0.65 * np.exp(1j * np.pi * (3 - 5**0.5) * index)
    )
    pairs = np.transpose(np.triu_indices(_SAMPLES, 1))
    gaps = places[pairs[:, 0]] - places[pairs[:, 1]]
    # Every steered patch brightens along x, so a test in that direction says little.
    telling = pairs[(np.abs(gaps.real) < np.abs(gaps.imag)) & (np.abs(gaps) < 1.2 * _RADIUS)]
    return places, np.random.default_rng(0).permutation(telling)[: 64 * WORDS].tolist()


def _moment_weights() -> NDArray[np.float32]:
    """x and y over a disc, in rows of two vectors. They fade, so that the rim adds no jitter."""
    y, x = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : 2 * LANES - _RADIUS]
    fade = np.maximum(1 - (x * x + y * y) / BORDER**2, 0)
    return np.array([x * fade, y * fade], np.float32).reshape(2, -1)


_PLACES, _PAIRS = _pattern()
_compare = comparisons(_SAMPLES, _PAIRS)
_MOMENT_WEIGHTS = _moment_weights()


class FeatureFinder:
    """Describes grey images of one size."""

    def __init__(self, width: int, height: int, count: int, threshold: int) -> None:
        self._corners = CornerFinder(width, height, count, threshold)
        turned = np.exp(2j * np.pi * np.arange(_HEADINGS) / _HEADINGS)[:, None] * _PLACES
        # From the patch's first pixel, so that none is negative.
        steps = (np.round(turned.imag) + _RADIUS) * width + np.round(turned.real) + _RADIUS
        self._steps = steps.astype(np.uint32)
        self._blurred = np.empty((height, width), np.uint8)
        self._samples = np.empty(_SAMPLES, np.uint8)

    def find(self, grey: Image) -> Features:
        image = np.asarray(cv2.GaussianBlur(grey, (3, 3), 0), np.uint8)
        corners = self._corners.find(image)
        pixels = corners[:2]
        cv2.GaussianBlur(image, (5, 5), 0, self._blurred)
        flat, width = self._blurred.reshape(-1), image.shape[1]
        firsts = (pixels[1] - _RADIUS) * width + pixels[0] - _RADIUS
        moments = np.empty(pixels.shape, np.float32)
        _measure_moments(flat, width, firsts, _MOMENT_WEIGHTS, moments)
        angles = np.arctan2(moments[1], moments[0])
        headings = np.rint(angles * (_HEADINGS / (2 * np.pi))).astype(np.int32) % _HEADINGS
        descriptors = np.empty((WORDS, len(angles)), np.uint64)
        _describe(flat, firsts, headings, self._steps, self._samples, descriptors)
        return Features(image, pixels, corners[2], angles, descriptors)


@kernel
def _measure_moments(
    image: Image,
    width: int,
    firsts: NDArray[np.int32],
    weights: NDArray[np.float32],
    moments: NDArray[np.float32],
) -> None:
    for index in range(len(firsts)):
        across = down = filled(load(image, span(0)), 0)
        for row in range(2 * _RADIUS + 1):
            first, at = span(firsts[index] + row * width), span(row * 2 * LANES)
            left, right = load(image, first), load(image, first + LANES)
            across += left * load(weights[0], at) + right * load(weights[0], at + LANES)
            down += left * load(weights[1], at) + right * load(weights[1], at + LANES)
        moments[0, index], moments[1, index] = lane_sum(across), lane_sum(down)


@kernel
def _describe(
    image: Image,
    firsts: NDArray[np.int32],
    headings: NDArray[np.int32],
    steps: NDArray[np.uint32],
    samples: Image,
    descriptors: NDArray[np.uint64],
) -> None:
    for index in range(len(firsts)):
        patch, steered = image[firsts[index] :], steps[headings[index]]
        for sample in range(_SAMPLES):
            samples[sample] = patch[steered[sample]]
        words = _compare(samples)
        for word in range(WORDS):
            descriptors[word, index] = words[word]
