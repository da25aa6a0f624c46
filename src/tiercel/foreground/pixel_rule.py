"""The adaptive Gaussian mixture of one pixel (Zivkovic's, as in MOG2), for every executor.

A pixel has up to `MODES` Gaussians, heaviest first; a weight of 0 marks an empty slot. The rule
branches only through `any_lane`, so it runs on one pixel or on a register of them, and it leaves
alone the Gaussians that no lane needs, because memory traffic sets its speed.

Grey pixels are colour pixels whose green and red are the constant 0, which the compiler removes.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.compile import rule
from tiercel.executors.lanes import (
    Flags,
    Offset,
    Values,
    any_lane,
    filled,
    holds_integers,
    load,
    store,
    where,
)

MODES = 5

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_LAST_SLOT = np.float32(MODES - 1)
_FOREGROUND = np.float32(255)
_TINY = np.float32(1e-12)
# Each frame takes this share of the learning rate from every weight, so unused Gaussians die.
COMPLEXITY_PRIOR = np.float32(0.05)
# Steps per unit in 16-bit state. A weight's scale leaves room for rounding above 1.
WEIGHT_SCALE, LEVEL_SCALE = np.float32(65_000), np.float32(256)

Colour: TypeAlias = tuple[Values, Values, Values]
Gaussian: TypeAlias = tuple[Values, Values, Values, Values]  # variance, then the mean colour


class Constants(NamedTuple):
    """What one frame's pixels have in common."""

    rate: np.float32
    variance_threshold: np.float32
    match_threshold: np.float32
    background_ratio: np.float32
    initial_variance: np.float32
    min_variance: np.float32
    max_variance: np.float32
    shadow_threshold: np.float32
    shadow_value: np.float32
    # Added before 16-bit state is rounded down. It sweeps [0, 1) over the frames, so that steps
    # too small to store still move a value by the right amount on average.
    dither: np.float32
    detect_shadows: bool


class Place(NamedTuple):
    """Where a pixel's mixture lies in a flat state array, float32 or uint16."""

    state: NDArray[Any]
    weight: Offset  # of the first slot
    gaussian: Offset  # of the first slot's variance
    slot_stride: int
    field_stride: int
    channels: int


@rule
def slots_at(usage: NDArray[np.uint8], at: int) -> Any:
    return np.int64(usage[at])  # signed, like the counts that it is mixed with


@rule
def update(place: Place, slots: int, pixel: Colour, constants: Constants) -> tuple[Values, int]:
    """Learn from `pixel`, where no lane uses more than `slots` Gaussians.

    Returns the mask value and the number of slots now in use.
    """
    rate = constants.rate
    zero = filled(pixel[0], _ZERO)
    background = zero > _ZERO
    searching = ~background
    # Until a Gaussian matches, the candidate is a new one centred on the pixel.
    chosen = (zero + constants.initial_variance, pixel[0], pixel[1], pixel[2])
    chosen_slot, chosen_weight, chosen_distance = zero, zero, zero
    total = zero
    for slot in range(slots):
        stored = _weight(place, slot)
        weight = _decayed(stored, rate)
        if any_lane(searching):
            gaussian = _gaussian(place, slot)
            distance = _squared_distance(gaussian, pixel)
            candidate = searching & (stored > _ZERO)
            background |= (
                candidate
                & (total < constants.background_ratio)
                & (distance < gaussian[0] * constants.variance_threshold)
            )
            match = candidate & (distance < gaussian[0] * constants.match_threshold)
            weight = where(match, weight + rate, weight)
            chosen = _either(match, gaussian, chosen)
            chosen_weight = where(match, weight, chosen_weight)
            chosen_distance = where(match, distance, chosen_distance)
            searching &= ~match
            chosen_slot = where(searching & (stored > _ZERO), chosen_slot + _ONE, chosen_slot)
        total += where(_survives(weight, rate), weight, _ZERO)

    if rate > _ZERO:
        step = rate / at_least(chosen_weight, _TINY)
        chosen = _either(searching, chosen, _moved(chosen, pixel, chosen_distance, step, constants))
        # Two factors, not their product: a lone weight must come to exactly 1 - rate.
        normaliser, kept = _ONE / at_least(total, _TINY), where(searching, _ONE - rate, _ONE)
        new_weight = where(total > _ZERO, rate, _ONE)
        chosen_weight = where(searching, new_weight, chosen_weight * normaliser)
        chosen_slot = where(chosen_slot > _LAST_SLOT, _LAST_SLOT, chosen_slot)
        slots = _insert(
            place, slots, chosen, chosen_weight, chosen_slot, normaliser, kept, constants
        )

    value = where(background, _ZERO, _FOREGROUND)
    if constants.detect_shadows and any_lane(~background):
        shadow = _in_shadow(place, slots, pixel, ~background, constants)
        value = where(shadow, constants.shadow_value, value)
    return value, slots


@rule
def background_colour(place: Place, slots: int, background_ratio: np.float32) -> Colour:
    """The weighted mean of the background Gaussians, plus a half so that storing rounds it."""
    total = filled(_weight(place, 0), _ZERO)
    blue, green, red = total, total, total
    for slot in range(slots):
        wanted = total <= background_ratio
        if not any_lane(wanted):
            break
        weight = where(wanted, _weight(place, slot), _ZERO)
        gaussian = _gaussian(place, slot)
        blue += weight * gaussian[1]
        green += weight * gaussian[2]
        red += weight * gaussian[3]
        total += weight
    scale = _ONE / at_least(total, _TINY)
    return blue * scale + _HALF, green * scale + _HALF, red * scale + _HALF


@rule
def _insert(
    place: Place,
    slots: int,
    chosen: Gaussian,
    chosen_weight: Values,
    chosen_slot: Values,
    normaliser: Values,
    kept: Values,
    constants: Constants,
) -> int:
    """Decay the weights and sort `chosen` in; lighter Gaussians shift down into its old slot."""
    state, rate = place.state, constants.rate
    carried, carried_weight = _encoded_gaussian(state, chosen, constants.dither), chosen_weight
    steps_left = chosen_slot
    used = 0
    for slot in range(MODES):
        unsettled = steps_left >= _ZERO
        if slot >= slots and not any_lane(unsettled):
            break
        weight = _decayed(_weight(place, slot), rate)
        weight = where(_survives(weight, rate), weight * normaliser * kept, _ZERO)
        if any_lane(unsettled):
            shifts = (unsettled & (weight <= chosen_weight)) | (steps_left == _ZERO)
            resident = _load_gaussian(place, slot)
            _store_gaussian(place, slot, _either(shifts, carried, resident))
            carried = _either(shifts, resident, carried)
            weight, carried_weight = (
                where(shifts, carried_weight, weight),
                where(shifts, weight, carried_weight),
            )
        at = place.weight + slot * place.slot_stride
        store(state, at, _encoded(state, weight, WEIGHT_SCALE, constants.dither))
        used = slot + 1 if any_lane(weight > _ZERO) else used
        steps_left -= _ONE
    return used


@rule
def _in_shadow(
    place: Place, slots: int, pixel: Colour, undecided: Flags, constants: Constants
) -> Flags:
    """Whether the pixel is a darker copy of one of its background Gaussians."""
    total = filled(pixel[0], _ZERO)
    shadow = total > _ZERO
    pixel_norm = dot(pixel, pixel)
    for slot in range(slots):
        weight = _weight(place, slot)
        variance, blue, green, red = _gaussian(place, slot)
        mean = (blue, green, red)
        norm, overlap = dot(mean, mean), dot(mean, pixel)
        undecided &= (norm > _ZERO) & (weight > _ZERO)
        # The brightness ratio is overlap / norm; both tests are multiplied out of that division.
        darker = (overlap <= norm) & (overlap >= norm * constants.shadow_threshold)
        squared = overlap * overlap
        tolerance = variance * constants.variance_threshold * squared
        shadow |= undecided & darker & ((pixel_norm * norm - squared) * norm < tolerance)
        total += weight
        undecided &= ~shadow & (total <= constants.background_ratio)
        if not any_lane(undecided):
            break
    return shadow


@rule
def _moved(
    gaussian: Gaussian, pixel: Colour, distance: Values, step: Values, constants: Constants
) -> Gaussian:
    variance, blue, green, red = gaussian
    variance = at_least(variance + step * (distance - variance), constants.min_variance)
    return (
        where(variance > constants.max_variance, constants.max_variance, variance),
        blue + step * (pixel[0] - blue),
        green + step * (pixel[1] - green),
        red + step * (pixel[2] - red),
    )


@rule
def _decayed(weight: Values, rate: np.float32) -> Values:
    return weight * (_ONE - rate) - rate * COMPLEXITY_PRIOR


@rule
def _survives(weight: Values, rate: np.float32) -> Flags:
    return weight >= rate * COMPLEXITY_PRIOR


@rule
def at_least(value: Values, floor: Values) -> Values:
    return where(value > floor, value, floor)


@rule
def dot(a: Colour, b: Colour) -> Values:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@rule
def _squared_distance(gaussian: Gaussian, pixel: Colour) -> Values:
    difference = (gaussian[1] - pixel[0], gaussian[2] - pixel[1], gaussian[3] - pixel[2])
    return dot(difference, difference)


@rule
def _either(condition: Flags, a: Gaussian, b: Gaussian) -> Gaussian:
    return (
        where(condition, a[0], b[0]),
        where(condition, a[1], b[1]),
        where(condition, a[2], b[2]),
        where(condition, a[3], b[3]),
    )


@rule
def _weight(place: Place, slot: int) -> Values:
    stored = load(place.state, place.weight + slot * place.slot_stride)
    return _decoded(place.state, stored, WEIGHT_SCALE)


@rule
def _gaussian(place: Place, slot: int) -> Gaussian:
    variance, blue, green, red = _load_gaussian(place, slot)
    return (
        _decoded(place.state, variance, LEVEL_SCALE),
        _decoded(place.state, blue, LEVEL_SCALE),
        _decoded(place.state, green, LEVEL_SCALE),
        _decoded(place.state, red, LEVEL_SCALE),
    )


@rule
def _encoded_gaussian(state: NDArray[Any], gaussian: Gaussian, dither: np.float32) -> Gaussian:
    return (
        _encoded(state, gaussian[0], LEVEL_SCALE, dither),
        _encoded(state, gaussian[1], LEVEL_SCALE, dither),
        _encoded(state, gaussian[2], LEVEL_SCALE, dither),
        _encoded(state, gaussian[3], LEVEL_SCALE, dither),
    )


@rule
def _load_gaussian(place: Place, slot: int) -> Gaussian:
    state, at, stride = place.state, place.gaussian + slot * place.slot_stride, place.field_stride
    variance, blue = load(state, at), load(state, at + stride)
    if place.channels == 1:
        return variance, blue, filled(blue, _ZERO), filled(blue, _ZERO)
    return variance, blue, load(state, at + 2 * stride), load(state, at + 3 * stride)


@rule
def _store_gaussian(place: Place, slot: int, encoded: Gaussian) -> None:
    state, at, stride = place.state, place.gaussian + slot * place.slot_stride, place.field_stride
    store(state, at, encoded[0])
    store(state, at + stride, encoded[1])
    if place.channels != 1:
        store(state, at + 2 * stride, encoded[2])
        store(state, at + 3 * stride, encoded[3])


@rule
def _decoded(state: NDArray[Any], stored: Values, scale: np.float32) -> Values:
    return stored * (_ONE / scale) if holds_integers(state) else stored


@rule
def _encoded(state: NDArray[Any], value: Values, scale: np.float32, dither: np.float32) -> Values:
    return value * scale + dither if holds_integers(state) else value
