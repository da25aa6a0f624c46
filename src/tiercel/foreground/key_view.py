"""Compare a thumbnail with a remembered one, patch by patch, for movement and for brightness.

An object changes some patches and leaves the rest exactly as they were. A moving camera shifts
nearly every textured patch; a change of lighting alters nearly every patch's brightness.
"""

import math
from typing import NamedTuple

import numpy as np

from tiercel.executors import simd
from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Offset, filled, load, store, where
from tiercel.executors.simd import LANES
from tiercel.foreground.pixel_rule import at_least
from tiercel.foreground.thumbnail import BLUE, PATCH, RED, WINDOW, Floats

# Levels are in grey levels, shifts in cells, and brightening is the logarithm of a gain.
_TEXTURE = 1.5**2 * PATCH * PATCH  # least sum of squares that can be followed
_UNEXPLAINED = 0.3  # share of a patch's texture beyond which it shows something else
_CORNER = 0.05  # least determinant over squared trace of a texture that fixes both axes
_DAMPING = 0.02
_MATCHED, _LOST, _GONE = 0.6, 1.2, 100.0
_LIGHTING_STEP = 0.085
_TINT_STEP = 1.12  # factor on the ratio of red to blue
_DARK, _BRIGHT, _EVEN = 10.0, 245.0, 4.0

_FEWEST_VOTES = 6
_FEW, _MOST, _NEARLY_ALL = 0.15, 0.5, 0.8
_WIDTH_SHARE, _HEIGHT_SHARE = 0.75, 0.3

_FIRST_CREDIT, _MOST_CREDIT = 20, 150  # frames for which a patch may differ before it is replaced

# Rows of the table of patches. A value that does not apply is NaN.
_LEVEL, _KEY_LEVEL, _TEXTURED, _CORNERED, _SHIFT, _BRIGHTENING, _VOTE, _CREDIT, _FIELDS = range(9)


class Comparison(NamedTuple):
    """How the view as a whole differs from the key."""

    shift: float  # in cells, by which nearly all texture has moved; large if it is gone
    typical_shift: float  # of the texture that is still near its place
    lost: bool  # whether most texture cannot be found near its place
    brightening: float  # the logarithm of the gain
    relit: bool  # whether too much has changed brightness for an object to be the cause
    even: bool  # whether that one gain explains nearly every patch


class KeyView:
    """A remembered thumbnail, whose patches lie in rows of `columns`."""

    def __init__(self, thumbnail: Floats, columns: int) -> None:
        self._key, self._columns = thumbnail.copy(), columns
        self._patches = np.full((_FIELDS, thumbnail.shape[1]), _FIRST_CREDIT, np.float32)

    def compare(self, thumbnail: Floats, drift: float = 0.0) -> Comparison:
        """`drift` is recent brightening that the key has followed, but that still counts."""
        return Comparison(*_compare(thumbnail, self._key, self._columns, self._patches, drift))

    def learn(self, thumbnail: Floats, brightening: float, rate: float) -> None:
        """Follow the thumbnail that was last compared."""
        _learn(thumbnail, self._key, self._patches, brightening, rate)


@kernel
def _compare(
    thumbnail: Floats, key: Floats, columns: int, patches: Floats, drift: float
) -> tuple[float, float, bool, float, bool, bool]:
    count = key.shape[1]
    for tile in range(0, count, LANES):
        _align(thumbnail, key, simd.span(min(tile, count - LANES)), patches)
    for patch in range(count):
        level, key_level = patches[_LEVEL, patch], patches[_KEY_LEVEL, patch]
        clipped = max(level, key_level) < _DARK or min(level, key_level) > _BRIGHT
        brightening = math.log((level + 1) / (key_level + 1))
        patches[_BRIGHTENING, patch] = math.nan if clipped else brightening
        shift = math.sqrt(patches[_SHIFT, patch])
        patches[_SHIFT, patch] = shift if patches[_TEXTURED, patch] else math.nan
    shift, typical, lost = _movement(patches, columns)
    brightening, relit, even = _lighting(patches, drift)
    tinted = _is_tinted(thumbnail, key, patches[_BRIGHTENING])
    return shift, typical, lost, brightening, relit or tinted, even and not tinted


@rule
def _align(now: Floats, key: Floats, at: Offset, patches: Floats) -> None:
    """Fit now = gain * key(place + shift) + offset by least squares; store the squared shift.

    The names are sums of products of now (n), key (k) and the key's gradients (x, y).
    """
    n = k = x = y = nn = kk = nk = xx = yy = xy = nx = ny = kx = ky = filled(load(key[0], at), 0)
    centre = WINDOW * WINDOW // 2  # subtracting one cell's level keeps float32 sums accurate
    new_centre, old_centre = load(now[centre], at), load(key[centre], at)
    for row in range(1, PATCH + 1):
        for cell in range(row * WINDOW + 1, row * WINDOW + PATCH + 1):
            new, old = load(now[cell], at) - new_centre, load(key[cell], at) - old_centre
            across = (load(key[cell + 1], at) - load(key[cell - 1], at)) * 0.5
            down = (load(key[cell + WINDOW], at) - load(key[cell - WINDOW], at)) * 0.5
            n, k, x, y = n + new, k + old, x + across, y + down
            nn, kk, nk = nn + new * new, kk + old * old, nk + new * old
            xx, yy, xy = xx + across * across, yy + down * down, xy + across * down
            nx, ny, kx, ky = nx + new * across, ny + new * down, kx + old * across, ky + old * down
    share = 1 / (PATCH * PATCH)
    store(patches[_LEVEL], at, new_centre + n * share)
    store(patches[_KEY_LEVEL], at, old_centre + k * share)

    nn, kk, nk = nn - n * n * share, kk - k * k * share, nk - n * k * share
    xx, yy, xy = xx - x * x * share, yy - y * y * share, xy - x * y * share
    nx, ny, kx, ky = nx - n * x * share, ny - n * y * share, kx - k * x * share, ky - k * y * share
    store(patches[_TEXTURED], at, where((nn > _TEXTURE) & (kk > _TEXTURE), 1, 0))
    store(patches[_CORNERED], at, where(xx * yy - xy * xy > (xx + yy) * (xx + yy) * _CORNER, 1, 0))

    nn, kk = at_least(nn, 1), at_least(kk, 1)
    damping = (xx + yy + kk) * _DAMPING
    xx, yy, xy = xx + damping - kx * kx / kk, yy + damping - ky * ky / kk, xy - kx * ky / kk
    nx, ny = nx - nk * kx / kk, ny - nk * ky / kk
    determinant = xx * yy - xy * xy
    dx, dy = (yy * nx - xy * ny) / determinant, (xx * ny - xy * nx) / determinant
    gain = (nk - dx * kx - dy * ky) / kk
    fits = (gain > 0) & (nn - nk * nk / kk - dx * nx - dy * ny < nn * _UNEXPLAINED)
    gain = at_least(gain, 1 / _GONE)
    store(patches[_SHIFT], at, where(fits, (dx * dx + dy * dy) / (gain * gain), _GONE**2))


@rule
def _movement(patches: Floats, columns: int) -> tuple[float, float, bool]:
    """There is none unless the texture that has moved spans the frame, as no one object would."""
    votes = patches[_VOTE]
    lost = 0
    for patch in range(len(votes)):
        shift = patches[_SHIFT, patch]
        # A straight edge looks still while it slides along itself.
        votes[patch] = shift if patches[_CORNERED, patch] or shift > _MATCHED else math.nan
        lost += shift > _LOST
    least, count = _quantile(votes, _FEW)
    if count < _FEWEST_VOTES:
        return 0.0, 0.0, False
    rows = len(votes) // columns
    left, right, top, bottom = columns, 0, rows, 0
    for row in range(rows):
        for column in range(columns):
            if votes[row * columns + column] >= least:
                left, right = min(left, column), max(right, column + 1)
                top, bottom = min(top, row), row + 1
    wide = right - left > _WIDTH_SHARE * columns and bottom - top > _HEIGHT_SHARE * rows
    for patch in range(len(votes)):
        votes[patch] = votes[patch] if votes[patch] < _LOST else math.nan
    return least if wide else 0.0, _quantile(votes, _MOST)[0], lost > _MOST * count


@rule
def _lighting(patches: Floats, drift: float) -> tuple[float, bool, bool]:
    """The gain comes from patches that keep their texture, or are plain and barely changed."""
    changes, votes = patches[_BRIGHTENING], patches[_VOTE]
    for patch in range(len(votes)):
        plain_and_close = not patches[_TEXTURED, patch] and abs(changes[patch]) < _LIGHTING_STEP
        same = plain_and_close or patches[_SHIFT, patch] < _MATCHED
        votes[patch] = changes[patch] if same else math.nan
    brightening, count = _quantile(votes, _MOST)
    if count < _FEWEST_VOTES:
        brightening, _ = _quantile(changes, _MOST)
    usable = brighter = darker = same_but_relit = explained = 0
    for patch in range(len(votes)):
        change = changes[patch] + drift
        usable += not math.isnan(change)
        brighter += change > _LIGHTING_STEP
        darker += change < -_LIGHTING_STEP
        same_but_relit += abs(votes[patch] + drift) > _LIGHTING_STEP
        explained += abs(changes[patch] - brightening) * patches[_LEVEL, patch] < _EVEN
    relit = max(brighter, darker) > _NEARLY_ALL * usable or same_but_relit > _MOST * usable
    return brightening, relit and usable > _FEW * len(votes), explained > _NEARLY_ALL * usable


@rule
def _is_tinted(now: Floats, key: Floats, changes: Floats) -> bool:
    """Light can change its colour and keep its brightness."""
    usable = warmer = cooler = 0
    for patch in range(len(changes)):
        if not math.isnan(changes[patch]):
            red = (now[RED, patch] + 1) / (key[RED, patch] + 1)
            blue = (now[BLUE, patch] + 1) / (key[BLUE, patch] + 1)
            usable += 1
            warmer += red > blue * _TINT_STEP
            cooler += blue > red * _TINT_STEP
    return max(warmer, cooler) > _NEARLY_ALL * usable > _FEW * len(changes)


@rule
def _quantile(values: Floats, share: float) -> tuple[float, int]:
    """Of the values that are not NaN, and their number; 0 if there are none."""
    count = 0
    for index in range(len(values)):
        count += not math.isnan(values[index])
    too_low, least = -math.inf, math.inf if count else 0.0
    for value in values:
        if too_low < value < least:
            rank = 0
            for index in range(len(values)):
                rank += values[index] <= value
            too_low, least = (too_low, value) if rank > share * count else (value, least)
    return least, count


@kernel
def _learn(
    thumbnail: Floats, key: Floats, patches: Floats, brightening: float, rate: float
) -> None:
    credit, shares = patches[_CREDIT], patches[_VOTE]
    for patch in range(len(credit)):
        odd_level = abs(patches[_BRIGHTENING, patch] - brightening) > _LIGHTING_STEP
        if not (odd_level or patches[_SHIFT, patch] > _LOST):
            credit[patch], shares[patch] = min(credit[patch] + 1, _MOST_CREDIT), rate
        elif credit[patch]:
            credit[patch], shares[patch] = credit[patch] - 1, 0
        else:
            credit[patch], shares[patch] = _FIRST_CREDIT, 1
    gain = np.float32(math.exp(brightening))
    for cell in range(len(key)):
        old, new = key[cell], thumbnail[cell]
        for patch in range(len(old)):
            old[patch] = old[patch] * gain + shares[patch] * (new[patch] - old[patch] * gain)
