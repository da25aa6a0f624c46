"""What the mixture core must compute, bit for bit, and the self-test that holds it to that.

The state is (pixels, fields, modes): weight, variance, and one or three mean levels. The numbers
are written out, so that nothing here follows a mistake in the core's own description.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import DeviceError
from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.cores import MIXTURE
from tiercel.foreground.kv260_format import fixed_point, stream_settings
from tiercel.foreground.mixture import frame_constants
from tiercel.foreground.settings import MixtureSettings

Array = NDArray[Any]
Registers = Mapping[str, int]

_WHOLE, _SLOTS = 65_000, np.arange(5)


def try_mixture(board: Board) -> None:
    """One colour frame of 320x240."""
    state, pixels = made_up_state(np.random.default_rng(0), 320 * 240, 3)
    settings = fixed_point(frame_constants(MixtureSettings(), 0.01, 1)) | {"fresh": 0}
    learned, mask, _ = reference_step(state, pixels, settings)
    send, expected = {"frame": pixels, "state": state}, {"frame": mask, "state": learned}
    sources, found = (
        {name: board.allocate(array.shape, array.dtype) for name, array in arrays.items()}
        for arrays in (send, expected)
    )
    for name, array in send.items():
        sources[name][:] = array
    board.driver(MIXTURE).run(sources, found, **settings, **stream_settings(len(pixels), 3, False))
    if wrong := sum(np.count_nonzero(np.array(found[name]) != expected[name]) for name in found):
        raise DeviceError(f"the mixture core gave {wrong} wrong values")


def made_up_state(rng: np.random.Generator, count: int, channels: int) -> tuple[Array, Array]:
    """Pixels, and unsorted modes near them, near multiples of them or anywhere; some extreme."""
    pixels = rng.choice([0, 0, 1, 255, 255, *range(0, 256, 9)], (count, channels))
    state = rng.integers(0, 65_536, (count, 2 + channels, 5))
    state[:, :2] >>= rng.integers(0, 8, (count, 2, 5))
    near = 256 * pixels[..., None] * rng.choice([1, 1.2, 1.9], (count, 1, 5))
    near += rng.normal(0, 1, near.shape) * rng.choice([0, 200, 1500], (count, 1, 5))
    state[:, 2:] = np.where(rng.random((count, 1, 5)) < 0.5, near.clip(0, 65_535), state[:, 2:])
    extreme = rng.random(state.shape) < rng.choice([0, 0.1, 1], (count, 1, 1))
    state[extreme] = rng.choice([0, 1, 65_535], extreme.sum())
    return state.astype(np.uint16), pixels.astype(np.uint8)


def _divided(dividend: Any, divisor: Array, bits: int) -> Array:
    most = 2**bits - 1
    return np.where(divisor > 0, np.minimum(dividend // np.maximum(divisor, 1), most), most)


def reference_step(state: Array, pixels: Array, c: Registers) -> tuple[Array, Array, Array]:
    """The new state, the mask and the background."""
    state, pixels = state.astype(np.int64), pixels.astype(np.int64)
    if c["fresh"]:
        state[:, 0] = 0
    state, background = _learned(state, pixels, c)
    weights, means = state[:, 0], state[:, 2:]
    counted = (weights > 0) & (weights.cumsum(1) - weights <= c["background_ratio"])
    shadow = _in_shadow(state, counted, pixels, c)
    mask = np.where(background, 0, np.where(shadow, c["shadow_value"], 255))
    shares = (weights * counted)[:, None]
    picture = _divided((shares * means >> 8).sum(2) + shares.sum(2) // 2, shares.sum(2), 8)
    return state.astype(np.uint16), mask.astype(np.uint8), picture.astype(np.uint8)


def _learned(state: Array, pixels: Array, c: Registers) -> tuple[Array, Array]:
    def rounded(fine: Any) -> Any:
        return np.clip((fine + c["dither"]) >> 8, 0, 65_535)

    rows, weights, variances = np.arange(len(state)), state[:, 0], state[:, 1]
    distances = ((state[:, 2:] - 256 * pixels[..., None]) ** 2 >> 8).sum(1)
    near, fits = (
        (weights > 0) & (distances < variances * c[name] >> 12)
        for name in ("variance_threshold", "match_threshold")
    )
    slot = (fits | (weights == 0) | (_SLOTS == 4)).argmax(1)
    matched, visited = fits[rows, slot], slot[:, None] >= _SLOTS

    fine = 256 * weights - (weights * c["rate"] >> 17) - c["prior"]
    fine[rows, slot] += matched * c["gain"]
    fine[fine < c["prior"]] = 0
    background = (near & visited & (fine.cumsum(1) - fine < 256 * c["background_ratio"])).any(1)

    scale = _divided(np.where(matched, 256 * _WHOLE, c["kept"]) << 20, fine.sum(1), 24)
    old, state = state[rows, 1:, slot], state.copy()
    state[:, 0] = rounded(fine * scale[:, None] >> 20 if c["learning"] else fine)
    if not c["learning"]:
        return state, background

    share = _divided(c["gain"] << 23, fine[rows, slot], 24)[:, None]
    moved = rounded(256 * old + ((np.c_[distances[rows, slot], 256 * pixels] - old) * share >> 15))
    moved[:, 0] = moved[:, 0].clip(c["min_variance"], c["max_variance"])
    new_weight = np.where(fine.any(1), rounded(c["gain"]), _WHOLE)
    new = np.c_[new_weight, np.full(len(rows), c["initial_variance"]), 256 * pixels]
    chosen = np.where(matched[:, None], np.c_[state[rows, 0, slot], moved], new)

    place = np.minimum(((state[:, 0] <= chosen[:, :1]) | (_SLOTS == 4)).argmax(1), slot)
    sources = _SLOTS - (visited & (place[:, None] < _SLOTS))
    state = np.take_along_axis(state, sources[:, None], 2)
    state[rows, :, place] = chosen
    return state, background


def _in_shadow(state: Array, counted: Array, pixels: Array, c: Registers) -> Any:
    means, pixels = state[:, 2:], pixels[..., None]
    norm, overlap = (means**2 >> 12).sum(1) << 4, (means * pixels).sum(1)
    brightness = _divided(overlap << 17, norm, 17)
    distance = 256 * (pixels**2).sum(1) - ((brightness + 1) * overlap >> 17)
    tolerance = (state[:, 1] * c["variance_threshold"] >> 12) * (brightness**2 >> 17) >> 17
    darker = (overlap <= norm) & (brightness >= c["shadow_threshold"]) & (distance < tolerance)
    return (darker & counted & np.logical_and.accumulate(means.any(1), axis=1)).any(1)
