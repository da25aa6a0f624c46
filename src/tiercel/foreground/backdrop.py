"""One picture of the empty scene, which gives a second opinion on the mixture's verdicts.

The mixture learns whatever it is shown, so a slow object fades from its mask. The backdrop learns
only where there is no object. It therefore keeps slow objects whole, and it can tell shadows,
ghosts, vibration and drifting exposure from objects.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.executors import simd
from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import Flags, Offset, Values, any_lane, filled, load, store, where
from tiercel.executors.simd import LANES
from tiercel.foreground.blobs import FULL_EVIDENCE, Blobs, Integers, paint
from tiercel.foreground.pixel_rule import Colour, at_least, dot
from tiercel.image import Image

Planes = NDArray[np.uint16]
_Channels = tuple[int, ...]  # as in the mixture, a tuple's length is a constant when compiled

# A pixel's planes. Its noise is its usual squared distance from its colour. Its credit grows while
# it shows that colour and shrinks while it rests on another, which takes over at zero.
_NOISE, _CREDIT, _COLOUR = 0, 1, 2
_SCALE = np.float32(256)  # steps of a stored colour for each grey level
_NOISE_SCALE = np.float32(8)
_LARGEST = np.float32(65_535)
_ZERO, _HALF, _ONE, _WHITE = np.float32(0), np.float32(0.5), np.float32(1), np.float32(255)

_BANDS = 8  # one of them learns on each frame
_RATE = 0.1
_FIRST_CREDIT = 2 * _BANDS  # frames
_LARGEST_PENDING_GAIN = 0.05  # beyond this, the stored colours are rescaled

# Squared grey levels for each channel. A pixel that the mixture flags must differ from the backdrop
# by a little; one that it has absorbed is held only while it differs by much more.
_FIRST_NOISE = 10
_CONFIRM_FLOOR, _HOLD_FLOOR, _CLIP_FLOOR = np.float32(64), np.float32(100), np.float32(16)
_HOLD_NOISES = np.float32(6)
_NOISE_CLIP = np.float32(4)  # so that a missed object barely raises the noise
_RANGE_DOUBT = np.float32(0.25)
# A video codec redraws the ground behind an object, with errors that grow with its contrast.
_CONTRAST_DOUBT = np.float32(0.1)

_FULL = np.float32(FULL_EVIDENCE)
_SHADOW = np.float32(4)  # too little evidence to make a blob alone, enough to complete one
_SHADOW_TINT = np.float32(0.05**2)  # squared angle by which a shadow may turn a colour
_COLOUR_SAMPLES = 16  # a side

_GHOST_CONTRAST = 0.5
_PROBE = 2  # pixels from a blob's outline to the samples on either side of it


class Backdrop:
    """Starts as a copy of `frame`. Its methods are in the order of their use on a frame."""

    def __init__(self, frame: Image) -> None:
        self._height, self._width = frame.shape[:2]
        self._channels = (0,) * (3 if frame.ndim == 3 else 1)
        size = max(self._height * self._width, LANES)
        self._planes = np.zeros((_COLOUR + len(self._channels), size), np.uint16)
        self._occupied, self._evidence = np.zeros((2, size), np.uint8)
        self._occupied_grid, self._evidence_grid = map(self._grid, (self._occupied, self._evidence))
        self.restart(frame)

    def restart(self, frame: Image) -> None:
        self._planes[_NOISE] = _FIRST_NOISE * len(self._channels) * _NOISE_SCALE
        self._planes[_CREDIT], self._occupied[:] = _FIRST_CREDIT, 0
        for channel, plane in enumerate(self._planes[_COLOUR:]):
            self._grid(plane)[:] = np.atleast_3d(frame)[..., channel]
        self._planes[_COLOUR:] *= np.uint16(_SCALE)
        self._gain, self._frames, self._coloured = 1.0, 0, False

    def image(self) -> Image:
        scale = self._gain / float(_SCALE)
        planes = [cv2.convertScaleAbs(self._grid(p), alpha=scale) for p in self._planes[_COLOUR:]]
        return np.asarray(cv2.merge(planes), np.uint8)

    def expose(self, gain: float) -> None:
        """Follow a change in the whole picture's brightness."""
        self._gain *= gain
        if abs(self._gain - 1) > _LARGEST_PENDING_GAIN:
            colours = self._planes[_COLOUR:]
            cv2.addWeighted(colours, self._gain, colours, 0, 0, dst=colours)
            self._gain = 1.0

    def weigh(self, frame: Image, moving: Image, shadow_threshold: float, slack: int) -> Image:
        """Each pixel's evidence of an object, given the mixture's mask. The next call reuses it.

        The picture may be displaced by up to `slack` pixels.
        """
        if self._frames % _BANDS == 0:
            self._coloured = _has_colour(frame)
        self._frames += 1
        darkest = shadow_threshold if self._coloured else 1.0
        _weigh(*self._arguments(frame, moving), darkest, slack, self._width)
        return self._evidence_grid

    def drop_newcomers(self, blobs: Blobs, below_area: int) -> None:
        """Drop the small blobs that touch none of the last frame's."""
        _drop_newcomers(*blobs, self._occupied_grid, blobs.extents[:, 0] >= below_area)

    def drop_ghosts(self, frame: Image, blobs: Blobs) -> None:
        """Drop the blobs that are only places which an object has left, and mend those places."""
        if len(blobs.extents):
            balance = np.zeros(len(blobs.extents))
            _mend_ghosts(self._planes, self._gain, _flat(frame), self._width, *blobs, balance)

    def hold(self, blobs: Blobs) -> None:
        """Take `blobs` as this frame's objects: nothing is learned under them."""
        paint(*blobs, 1, self._occupied_grid)

    def learn(self, frame: Image, moving: Image, memory: float) -> None:
        """What stays at rest for `memory` frames becomes backdrop, even where it is held."""
        # At first every pixel learns on every frame, at the rate of a plain average.
        rounds = self._frames // _BANDS
        rate = max(_RATE, 1 / (min(self._frames, _BANDS) + rounds + 1))
        bands = _BANDS if rounds else 1
        _learn(*self._arguments(frame, moving), self._frames % bands, bands, rate, memory)

    def _arguments(
        self, frame: Image, moving: Image
    ) -> tuple[Planes, _Channels, float, Image, Image, Image, Image]:
        images = _flat(frame), _flat(moving), self._occupied, self._evidence
        return self._planes, self._channels, self._gain, *images

    def _grid(self, flat: NDArray[Any]) -> NDArray[Any]:
        return flat[: self._height * self._width].reshape(self._height, self._width)


def _flat(image: Image) -> Image:
    """Its bytes in a row, long enough to fill a register of colour pixels."""
    flat = image.reshape(-1) if image.size >= 3 * LANES else np.resize(image, 3 * LANES)
    flat.flags.writeable = False  # one compiled form serves both kinds of array
    return flat


def _has_colour(frame: Image) -> bool:
    """Without colour, a shadow cannot be told from a dark object."""
    if frame.ndim == 2:
        return False
    rows, columns = (side // _COLOUR_SAMPLES + 1 for side in frame.shape[:2])
    samples = frame[::rows, ::columns].tobytes()
    return not samples[::3] == samples[1::3] == samples[2::3]


@kernel
def _weigh(
    planes: Planes,
    channel_tuple: _Channels,
    gain: float,
    pixels: Image,
    moving: Image,
    occupied: Image,
    evidence: Image,
    darkest_shadow: float,
    slack: int,
    width: int,
) -> None:
    channels, last = len(channel_tuple), len(evidence) - LANES
    scale = np.float32(gain) / _SCALE
    for tile in range(0, len(evidence), LANES):
        first = min(tile, last)
        at = simd.span(first)
        flagged, held = load(moving, at) > _ZERO, load(occupied, at) > _ZERO
        if not any_lane(flagged | held):
            store(evidence, at, filled(load(moving, at), _ZERO))
            continue
        pixel, colour = _pixel(pixels, first, channels), _colour(planes, at, channels, scale)
        low = high = colour
        if slack:
            for step in (-slack, slack, -slack * width, slack * width):
                other = _colour(planes, simd.span(min(max(first + step, 0), last)), channels, scale)
                low, high = _lower(low, other), _higher(high, other)
        distance = _squared_distance(pixel, _lower(_higher(pixel, low), high))
        for step in (1, width):
            distance -= _contrast(planes, first, step, channels, scale) * _CONTRAST_DOUBT
        noise = load(planes[_NOISE], at) * (_ONE / _NOISE_SCALE)
        # Fine texture has extremes between the few neighbours that were sampled.
        doubt = _squared_distance(low, high) * _RANGE_DOUBT
        changed = flagged & (distance > noise + doubt + _CONFIRM_FLOOR * np.float32(channels))
        changed |= held & _differs(distance, noise, channels)
        shadow = _is_shadow(pixel, colour, noise, np.float32(darkest_shadow))
        store(evidence, at, where(changed, where(shadow, _SHADOW, _FULL), _ZERO))


@kernel
def _learn(
    planes: Planes,
    channel_tuple: _Channels,
    gain: float,
    pixels: Image,
    moving: Image,
    occupied: Image,
    evidence: Image,
    band: int,
    bands: int,
    rate: float,
    memory: float,
) -> None:
    channels, last = len(channel_tuple), len(evidence) - LANES
    scale, share, step = np.float32(gain) / _SCALE, np.float32(rate), np.float32(bands)
    tiles, most_credit = -(-len(evidence) // LANES), min(np.float32(memory), _LARGEST)
    for tile in range(tiles * band // bands, tiles * (band + 1) // bands):
        first = min(tile * LANES, last)
        at = simd.span(first)
        pixel, colour = _pixel(pixels, first, channels), _colour(planes, at, channels, scale)
        distance = _squared_distance(pixel, colour)
        noise = load(planes[_NOISE], at) * (_ONE / _NOISE_SCALE)
        differs, free = _differs(distance, noise, channels), load(occupied, at) == _ZERO

        resting = load(moving, at) == _ZERO
        credit = load(planes[_CREDIT], at) + where(differs, where(resting, -step, _ZERO), step)
        store(planes[_CREDIT], at, _at_most(at_least(credit, _ZERO), most_credit))

        pull = where(credit < _ZERO, _ONE, where(free & ~differs, share, _ZERO))
        for channel in range(channels):
            level = colour[channel] + pull * (pixel[channel] - colour[channel])
            store(planes[_COLOUR + channel], at, _at_most(level * (_ONE / scale) + _HALF, _LARGEST))

        sample = _at_most(distance, _NOISE_CLIP * noise + _CLIP_FLOOR * np.float32(channels))
        noise += where(free & ~(load(evidence, at) == _SHADOW), share * (sample - noise), _ZERO)
        store(planes[_NOISE], at, _at_most(noise * _NOISE_SCALE + _HALF, _LARGEST))


@kernel
def _mend_ghosts(
    planes: Planes,
    gain: float,
    pixels: Image,
    width: int,
    runs: Integers,
    extents: Integers,
    balance: NDArray[np.float64],
) -> None:
    """An object's outline shows in the frame; a ghost's shows in the backdrop."""
    channels, scale = len(planes) - _COLOUR, gain / _SCALE
    for index in range(len(runs)):
        blob, row = runs[index, 0], runs[index, 1]
        for edge in (runs[index, 2], runs[index, 3]):
            if _PROBE <= edge <= width - _PROBE:
                left, right = row * width + edge - _PROBE, row * width + edge + _PROBE - 1
                for channel in range(channels):
                    plane, levels = planes[_COLOUR + channel], pixels[channel:]
                    seen = float(levels[left * channels]) - float(levels[right * channels])
                    known = (float(plane[left]) - float(plane[right])) * scale
                    balance[blob] += abs(seen) - _GHOST_CONTRAST * abs(known)
    for index in range(len(runs)):
        if balance[runs[index, 0]] < 0:
            extents[runs[index, 0], 0] = 0
            origin = runs[index, 1] * width
            for at in range(origin + runs[index, 2], origin + runs[index, 3]):
                planes[_CREDIT, at] = 0
                for channel in range(channels):
                    level = pixels[at * channels + channel] / scale
                    planes[_COLOUR + channel, at] = min(level, _LARGEST)


@kernel
def _drop_newcomers(
    runs: Integers, extents: Integers, occupied: Image, kept: NDArray[np.bool_]
) -> None:
    for index in range(len(runs)):
        for column in range(runs[index, 2], runs[index, 3]):
            kept[runs[index, 0]] |= occupied[runs[index, 1], column] > 0
    for blob in range(len(extents)):
        extents[blob, 0] *= kept[blob]


@rule
def _differs(distance: Values, noise: Values, channels: int) -> Flags:
    return distance > _HOLD_NOISES * noise + _HOLD_FLOOR * np.float32(channels)


@rule
def _is_shadow(pixel: Colour, colour: Colour, noise: Values, darkest: np.float32) -> Flags:
    """The brightness ratio is overlap / norm; the tests are multiplied out of that division."""
    norm, overlap, pixel_norm = dot(colour, colour), dot(colour, pixel), dot(pixel, pixel)
    tint = pixel_norm * norm - overlap * overlap
    darker = (overlap < norm) & (overlap >= norm * darkest)
    return darker & (tint < (noise + _SHADOW_TINT * pixel_norm) * norm)


@rule
def _pixel(pixels: Image, first: int, channels: int) -> Colour:
    if channels == 1:
        grey = load(pixels, simd.span(first))
        return grey, filled(grey, _ZERO), filled(grey, _ZERO)
    blue, green, red = simd.load_bgr(pixels, simd.span(first * 3))
    return blue, green, red


@rule
def _colour(planes: Planes, at: Offset, channels: int, scale: np.float32) -> Colour:
    blue = _at_most(load(planes[_COLOUR], at) * scale, _WHITE)
    if channels == 1:
        return blue, filled(blue, _ZERO), filled(blue, _ZERO)
    green, red = load(planes[_COLOUR + 1], at) * scale, load(planes[_COLOUR + 2], at) * scale
    return blue, _at_most(green, _WHITE), _at_most(red, _WHITE)


@rule
def _squared_distance(a: Colour, b: Colour) -> Values:
    difference = (a[0] - b[0], a[1] - b[1], a[2] - b[2])
    return dot(difference, difference)


@rule
def _lower(a: Colour, b: Colour) -> Colour:
    return _at_most(a[0], b[0]), _at_most(a[1], b[1]), _at_most(a[2], b[2])


@rule
def _higher(a: Colour, b: Colour) -> Colour:
    return at_least(a[0], b[0]), at_least(a[1], b[1]), at_least(a[2], b[2])


@rule
def _at_most(value: Values, ceiling: Values) -> Values:
    return where(value < ceiling, value, ceiling)


@rule
def _contrast(planes: Planes, first: int, step: int, channels: int, scale: np.float32) -> Values:
    """The squared difference between the backdrop's colours `step` before and after each pixel."""
    before, after = max(first - step, 0), min(first + step, planes.shape[1] - LANES)
    return _squared_distance(
        _colour(planes, simd.span(before), channels, scale),
        _colour(planes, simd.span(after), channels, scale),
    )
