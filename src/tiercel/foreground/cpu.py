"""The mixture model on the CPU: the pixel rule over tiles of `LANES` pixels, on threads.

Each of the five slots has a plane of its own: all tiles' weights, then all tiles' Gaussians. The
planes of slots that a scene does not need are never read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.executors import simd
from tiercel.executors.compile import kernel, rule
from tiercel.executors.lanes import filled, holds_integers, load, store
from tiercel.executors.memory import CACHE_LINE, aligned_zeros
from tiercel.executors.simd import LANES
from tiercel.executors.threads import run_in_parts
from tiercel.foreground.pixel_rule import (
    MODES,
    Constants,
    Place,
    background_colour,
    slots_at,
    update,
)
from tiercel.image import Image

_PREFETCH_TILES = 12
_SMALLEST_PART = 32_768 // LANES  # tiles; less work than this is not worth waking a thread

# Channels travel as a tuple's length, which is part of its type and so a constant when compiled.
_Channels = tuple[int, ...]


class CpuMixture:
    """The state of every pixel of one frame size."""

    def __init__(self, shape: tuple[int, ...], precision: int) -> None:
        self._shape = shape
        self._pixels = shape[0] * shape[1]
        self._tiles = -(-self._pixels // LANES)
        self._channels = (0,) * (3 if len(shape) == 3 else 1)
        size = MODES * _slot_stride(self._tiles, len(self._channels))
        self._state = aligned_zeros(size, np.float32 if precision == 32 else np.uint16)
        self._usage = np.empty(self._tiles + _PREFETCH_TILES, np.uint8)  # slots in use, by tile
        self._last_tile = np.zeros(LANES * len(self._channels), np.uint8)
        self.clear()

    @property
    def nbytes(self) -> int:
        return self._state.nbytes + self._usage.nbytes

    def clear(self) -> None:
        # Writing every page now keeps page faults out of later frames.
        self._state.fill(0)
        self._usage.fill(0)

    def update(self, frame: Image, constants: Constants) -> Image:
        pixels = frame.reshape(-1).view()
        pixels.flags.writeable = False  # one compiled form serves both kinds of array
        mask = np.empty(self._tiles * LANES, np.uint8)
        model = self._state, self._usage, self._channels
        whole = self._pixels // LANES

        def work(start: int, stop: int, source: Image = pixels, origin: int = 0) -> None:
            _update_tiles(*model, source, origin, mask, start, stop, constants)

        run_in_parts(work, whole, _SMALLEST_PART)
        if whole < self._tiles:
            rest = pixels[whole * self._last_tile.size :]
            self._last_tile[: rest.size] = rest
            padded = self._last_tile.view()
            padded.flags.writeable = False
            work(whole, self._tiles, padded, whole)
        return mask[: self._pixels].reshape(self._shape[:2])

    def background(self, background_ratio: float) -> Image:
        image = np.empty(self._tiles * self._last_tile.size, np.uint8)
        model = self._state, self._usage, self._channels
        ratio = np.float32(background_ratio)
        run_in_parts(
            lambda start, stop: _background_tiles(*model, image, start, stop, ratio),
            self._tiles,
            _SMALLEST_PART,
        )
        return image[: self._pixels * len(self._channels)].reshape(self._shape)


@rule
def _weights_size(tiles: int) -> int:
    # An odd number of 32-element blocks keeps planes aligned and off each other's cache sets.
    return (((tiles * LANES + 31) >> 5) | 1) << 5


@rule
def _slot_stride(tiles: int, channels: int) -> int:
    return _weights_size(tiles) * (channels + 2)


@rule
def _offsets(tiles: int, tile: int, channels: int) -> tuple[int, int]:
    return tile * LANES, _weights_size(tiles) + tile * LANES * (channels + 1)


@rule
def _place(state: NDArray[Any], tiles: int, tile: int, channels: int) -> Place:
    weight, gaussian = _offsets(tiles, tile, channels)
    stride = _slot_stride(tiles, channels)
    return Place(state, simd.span(weight), simd.span(gaussian), stride, LANES, channels)


@rule
def _prefetch(state: NDArray[Any], tiles: int, tile: int, channels: int, used: int) -> None:
    """Fetch the slots that a tile uses: the hardware cannot guess so ragged a pattern."""
    weight, gaussian = _offsets(tiles, tile, channels)
    line = CACHE_LINE // (2 if holds_integers(state) else 4)
    for slot in range(MODES):
        # Asking for the first slot again is cheaper than a mispredicted branch.
        plane = (slot if slot < used else 0) * _slot_stride(tiles, channels)
        simd.prefetch(state, plane + weight)
        for element in range(0, LANES * (channels + 1), line):
            simd.prefetch(state, plane + gaussian + element)


@kernel
def _update_tiles(
    state: NDArray[Any],
    usage: Image,
    channel_tuple: _Channels,
    pixels: Image,
    first_tile_of_pixels: int,
    mask: Image,
    start: int,
    stop: int,
    constants: Constants,
) -> None:
    tiles, channels = len(usage) - _PREFETCH_TILES, len(channel_tuple)
    for tile in range(start, stop):
        ahead = tile + _PREFETCH_TILES
        _prefetch(state, tiles, ahead, channels, usage[ahead])
        at = simd.span((tile - first_tile_of_pixels) * LANES * channels)
        if channels == 1:
            grey = load(pixels, at)
            pixel = (grey, filled(grey, 0), filled(grey, 0))
        else:
            pixel = simd.load_bgr(pixels, at)
        place = _place(state, tiles, tile, channels)
        value, usage[tile] = update(place, slots_at(usage, tile), pixel, constants)
        store(mask, simd.span(tile * LANES), value)


@kernel
def _background_tiles(
    state: NDArray[Any],
    usage: Image,
    channel_tuple: _Channels,
    image: Image,
    start: int,
    stop: int,
    background_ratio: np.float32,
) -> None:
    tiles, channels = len(usage) - _PREFETCH_TILES, len(channel_tuple)
    for tile in range(start, stop):
        ahead = tile + _PREFETCH_TILES
        _prefetch(state, tiles, ahead, channels, usage[ahead])
        place = _place(state, tiles, tile, channels)
        blue, green, red = background_colour(place, slots_at(usage, tile), background_ratio)
        at = simd.span(tile * LANES * channels)
        if channels == 1:
            store(image, at, blue)
        else:
            simd.store_bgr(image, at, blue, green, red)
