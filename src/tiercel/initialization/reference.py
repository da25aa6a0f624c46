"""The first view, and its matches in each later frame."""

import math

import numpy as np
from numpy.typing import NDArray

from tiercel.image import MAX_SIDE
from tiercel.initialization.alignment import MAX_SHIFT, align
from tiercel.initialization.coverage import MIN_COVER, Coverage, votes_in
from tiercel.initialization.features import Features
from tiercel.initialization.flow import Likeness, smooth_moves
from tiercel.initialization.rules import Floats
from tiercel.initialization.steps import Steps

Indices = NDArray[np.int64]

_MAX_DISTANCE = 64  # bits, of 256
_MAX_RATIO = 0.85  # to the distance of the second nearest
_TURN_BINS = 36
_MAX_TURN_SPREAD = math.radians(35)
_FLOW_SHARES = np.linspace(0, 1, 128, endpoint=False)  # of the votes: whose moves are fitted
_MIN_PAIRED = 16  # to tell how the image has moved
_PAIRED_CORRELATION, _GUIDED_CORRELATION = 0.85, 0.95  # a guess has no descriptor to vouch for it


class Reference:
    """A frame's features, each with the place where it was last seen or is thought to be."""

    def __init__(self, index: int, features: Features) -> None:
        self.index, self._features = index, features
        self._pixels = np.ascontiguousarray(features.pixels.T, np.float32)
        self._last, self._seen = self._pixels, np.ones(len(self._pixels), np.bool_)
        self._likeness = Likeness(features.image, self._pixels)
        self.coverage = Coverage(self._pixels, features.contrasts)
        self._cells = self.coverage.cells(self._pixels)

    def match(self, current: Features, steps: Steps, radius: int) -> Floats:
        """(M, 2, 2): x and y here and in `current`. After a jolt the whole image is searched."""
        places, found = self._last, np.zeros_like(self._seen)
        for reach in (radius, MAX_SIDE):
            own, other = self._pair(current, steps, reach)
            if len(own) >= _MIN_PAIRED:
                paired = np.ascontiguousarray(current.pixels[:, other].T, np.float32)
                places, found = self._locate(current, own, paired)
                if self.coverage.share(self._cells[found]) >= MIN_COVER:
                    break
        self._last, self._seen = places, found
        return np.compress(found, np.hstack([self._pixels, places]), axis=0).reshape(-1, 2, 2)

    def _pair(self, current: Features, steps: Steps, radius: int) -> tuple[Indices, Indices]:
        """Distinct, one-to-one matches of descriptors that turned alike."""
        last = self._last.astype(np.int32)
        other, best, second = steps.nearest(self._features.descriptors, last, current, radius)
        own = np.flatnonzero((best <= _MAX_DISTANCE) & (best < _MAX_RATIO * second))
        claims = np.sort(other[own].astype(np.int64) << 32 | best[own].astype(np.int64) << 16 | own)
        claims = claims[np.diff(claims >> 32, prepend=-1) > 0]
        own, other = claims & 0xFFFF, claims >> 32
        agree = _near_commonest(current.angles[other] - self._features.angles[own])
        return own[agree], other[agree]

    def _locate(
        self, current: Features, own: Indices, paired: Floats
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Every feature's place, and whether it was really found there.

        Descriptors cannot tell tiles or windows apart. So a feature that was seen last time is
        first sought where the image's motion has taken it, unless its pair is there anyway.
        """
        running = np.cumsum(votes_in(self._cells[own]))
        even = np.searchsorted(running, _FLOW_SHARES * running[-1])
        known, side = own[even], max(current.image.shape)
        places = self._last + smooth_moves(
            self._last, known, paired[even] - self._last[known], side
        )
        self._likeness.follow(known, places[known])
        found, guided = np.zeros_like(self._seen), self._seen.copy()
        guided[own] &= np.abs(paired - places[own]).max(axis=1) > MAX_SHIFT

        def seek(chosen: Indices, starts: Floats, correlation: float) -> None:
            sources = self._likeness.places[chosen]
            there = align(self._likeness.image, sources, current.image, starts) > correlation
            found[chosen[there]], places[chosen[there]] = True, starts[there]

        seek(np.flatnonzero(guided), places[guided], _GUIDED_CORRELATION)
        left = ~found[own]
        seek(own[left], paired[left], _PAIRED_CORRELATION)
        return places, found


def _near_commonest(turns: Floats) -> NDArray[np.bool_]:
    bins = np.rint(turns * (_TURN_BINS / math.tau)).astype(np.intp) % _TURN_BINS
    commonest = int(np.bincount(bins, minlength=1).argmax()) * math.tau / _TURN_BINS
    return np.asarray(np.cos(turns - commonest) > math.cos(_MAX_TURN_SPREAD))
