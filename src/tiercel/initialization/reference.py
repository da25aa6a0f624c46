"""The first view, and its matches in each later frame."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.image import MAX_SIDE, Image
from tiercel.initialization.alignment import align
from tiercel.initialization.features import Features
from tiercel.initialization.steps import Steps

_MAX_DISTANCE = 64  # bits, of 256
_MAX_RATIO = 0.85  # to the distance of the second nearest
_TURN_BINS = 36
_MAX_TURN_SPREAD = math.radians(35)
_MAX_ROLL = math.radians(4)  # between patches that are aligned by a shift alone
_MIN_SHARE = 0.08  # of the features: so few matches may all be on a caption or the robot itself


class Reference:
    """A frame's features, each with the place where it is expected next."""

    def __init__(self, index: int, features: Features, min_matches: int) -> None:
        self.index, self._features = index, features
        self._pixels = np.ascontiguousarray(features.pixels.T, np.float32)
        self._expected = self._pixels.copy()
        self.needed = max(min_matches, round(_MIN_SHARE * len(self._pixels)))
        self._roll = 0.0
        self._rolled = features.image, self._pixels

    def match(self, current: Features, steps: Steps, radius: int) -> NDArray[np.float32]:
        """(M, 2, 2): x and y here and in `current`. After a jolt the whole image is searched."""
        for reach in (radius, MAX_SIDE):
            own, other, roll = self._pair(current, steps, reach)
            places = np.ascontiguousarray(current.pixels[:, other].T, np.float32)
            image, sources = self._rolled_by(roll)
            found = align(image, sources[own], current.image, places)
            own, places = own[found], places[found]
            if len(own) >= self.needed:
                moves = places - self._expected[own]
                self._expected += np.partition(moves, len(own) // 2, axis=0)[len(own) // 2]
                self._expected[own] = places
                break
        return np.stack([self._pixels[own], places], axis=1)

    def _pair(
        self, current: Features, steps: Steps, radius: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], float]:
        """Indices of distinct, one-to-one matches that turned alike, and by how much they did."""
        expected = self._expected.astype(np.int32)
        other, best, second = steps.nearest(self._features.descriptors, expected, current, radius)
        own = np.flatnonzero((best <= _MAX_DISTANCE) & (best < _MAX_RATIO * second))
        claims = np.sort(other[own].astype(np.int64) << 32 | best[own].astype(np.int64) << 16 | own)
        claims = claims[np.diff(claims >> 32, prepend=-1) > 0]
        own, other = claims & 0xFFFF, claims >> 32
        agree, roll = _common_turn(current.angles[other] - self._features.angles[own])
        return own[agree], other[agree], roll

    def _rolled_by(self, roll: float) -> tuple[Image, NDArray[np.float32]]:
        """The image and its features, turned about as the current frame is."""
        if abs(math.remainder(roll - self._roll, math.tau)) > _MAX_ROLL:
            self._roll, (height, width) = roll, self._features.image.shape
            turn = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
            outline = np.array([(0, 0), (width, 0), (0, height), (width, height)]) @ turn.T
            shift = -outline.min(axis=0)
            size = np.ceil(outline.max(axis=0) + shift).astype(int).tolist()
            image = cv2.warpAffine(self._features.image, np.column_stack([turn, shift]), size)
            pixels = self._pixels @ turn.T + shift
            self._rolled = np.asarray(image, np.uint8), pixels.astype(np.float32)
        return self._rolled


def _common_turn(turns: NDArray[np.float32]) -> tuple[NDArray[np.bool_], float]:
    """Which angles lie near the commonest, and their mean."""
    bins = np.rint(turns * (_TURN_BINS / math.tau)).astype(np.intp) % _TURN_BINS
    commonest = int(np.bincount(bins, minlength=1).argmax()) * math.tau / _TURN_BINS
    offsets = turns - commonest
    offsets -= np.rint(offsets / math.tau) * math.tau
    agree = np.abs(offsets) < _MAX_TURN_SPREAD
    return agree, commonest + float(offsets[agree].sum()) / max(np.count_nonzero(agree), 1)
