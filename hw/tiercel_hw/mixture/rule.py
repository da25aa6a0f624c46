"""The pixel rule in fixed point, on all five Gaussians at once: a pixel may enter in every cycle.

A stored number has 16 bits. It is worked on with `FINE_BITS` more, which the dither rounds away.
`c` holds the frame's constants, as `tiercel.foreground.kv260_format` describes them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import Cat, Mux, Value

from tiercel.foreground.kv260_format import (
    BRIGHTNESS_BITS,
    FINE_BITS,
    LEVEL_BITS,
    RATE_BITS,
    THRESHOLD_BITS,
    WHOLE_WEIGHT,
    WORD_BITS,
)
from tiercel_hw.dataflow import Staged, joined, quotient, saturated, total, where

_DIVISION_BITS = 24
_STEP_BITS = 23  # after the point; a step is at most 1.06
_SCALE_BITS = 20  # after the point; the factor that makes the weights sum to 1 is under 13
_COARSE_BITS = 4  # that the shadow test drops from its divisors, to keep five dividers small

Colour = Sequence[Staged]


class Mode(NamedTuple):
    """One Gaussian; a weight of 0 marks an empty slot."""

    weight: Staged
    variance: Staged
    blue: Staged
    green: Staged
    red: Staged

    @property
    def mean(self) -> Colour:
        return self[2:]


def update(modes: Sequence[Mode], pixel: Colour, c: Any) -> tuple[list[Mode], Staged]:
    """The modes after learning from `pixel`, and whether it was background."""
    step = pixel[0].flow.step
    distances = [_squared_distance(mode.mean, pixel) for mode in modes]
    present = [mode.weight > 0 for mode in modes]

    def within(threshold: Value) -> list[Staged]:
        return [
            step(Value.__and__, there, distance < mode.variance * threshold >> THRESHOLD_BITS)
            for mode, there, distance in zip(modes, present, distances, strict=True)
        ]

    near, fits = within(c.variance_threshold), joined(within(c.match_threshold))
    # The slot that changes is the first that fits, else the first empty one, else the last.
    slot = step(lambda fit, there: _lowest(Cat((fit | ~there)[:-1], 1)), fits, joined(present))
    matches = step(Value.__and__, slot, fits)
    matched = step(Value.any, matches)

    raised = [
        (mode.weight << FINE_BITS)
        - (mode.weight * c.rate >> RATE_BITS - FINE_BITS)
        + where(matches[at], c.gain - c.prior, -c.prior)
        for at, mode in enumerate(modes)
    ]
    weights = [where(each >= c.prior, each, 0)[: WORD_BITS + FINE_BITS + 1] for each in raised]
    *before, everything = _running_totals(weights)
    leading = joined([each >> FINE_BITS < c.background_ratio for each in before])
    background = step(
        lambda close, lead, chosen: (close & Cat(1, lead) & _up_to(chosen)).any(),
        joined(near),
        leading,
        slot,
    )

    wanted = where(matched, WHOLE_WEIGHT << FINE_BITS, c.kept)
    scale = quotient(wanted, everything, _DIVISION_BITS, _SCALE_BITS)
    scale = step(Mux, c.learning, scale, 1 << _SCALE_BITS)
    stored = [_rounded(weight * scale >> _SCALE_BITS, c) for weight in weights]
    new_weight = where(everything > 0, c.gain + c.dither >> FINE_BITS, WHOLE_WEIGHT)

    old = Mode(*(_pick(slot, field) for field in zip(*modes, strict=True)))
    moved = _moved(old, _pick(slot, weights), _pick(slot, distances), pixel, c)
    fresh = new_weight[:WORD_BITS], c.initial_variance, *(each << LEVEL_BITS for each in pixel)
    pairs = zip((_pick(slot, stored), *moved), fresh, strict=True)
    chosen = Mode(*(where(matched, *pair) for pair in pairs))
    decayed = [mode._replace(weight=weight) for mode, weight in zip(modes, stored, strict=True)]
    return _inserted(decayed, chosen, slot, c), background


def background_flags(modes: Sequence[Mode], c: Any) -> list[Staged]:
    """For each mode, whether it is one of those that make up the background."""
    weights = [mode.weight for mode in modes]
    leading = [1, *(each <= c.background_ratio for each in _running_totals(weights[:-1]))]
    return [
        weight.flow.step(lambda there, lead: there.any() & lead, weight, lead)
        for weight, lead in zip(weights, leading, strict=True)
    ]


def in_shadow(modes: Sequence[Mode], counted: Sequence[Staged], pixel: Colour, c: Any) -> Staged:
    """Whether the pixel is a darker copy of one of the `counted` Gaussians."""
    step, pixel_norm = pixel[0].flow.step, _dot(pixel, pixel)
    black, darker = [], []
    for mode in modes:
        norm = _dot(mode.mean, mode.mean, LEVEL_BITS + _COARSE_BITS)
        overlap = _dot(mode.mean, pixel)
        brightness = quotient(overlap, norm, BRIGHTNESS_BITS, BRIGHTNESS_BITS - _COARSE_BITS)
        # With the brightness rounded up, an exact multiple of the mean leaves no distance.
        explained = brightness * overlap + overlap >> BRIGHTNESS_BITS
        limit = mode.variance * c.variance_threshold >> THRESHOLD_BITS
        tolerance = limit * (brightness * brightness >> BRIGHTNESS_BITS) >> BRIGHTNESS_BITS
        close = (pixel_norm << LEVEL_BITS) - explained < tolerance
        tests = overlap <= norm << _COARSE_BITS, brightness >= c.shadow_threshold, close
        darker.append(step(lambda *each: Cat(each).all(), *tests))
        black.append(step(lambda levels: ~levels.any(), joined(mode.mean)))
    return step(
        lambda dark, count, stop: (dark & count & ~_from(stop)).any(),
        *map(joined, (darker, counted, black)),
    )


def background_colour(modes: Sequence[Mode], counted: Sequence[Staged]) -> Colour:
    """The weighted mean of the `counted` Gaussians, rounded."""
    weights = [where(count, mode.weight, 0) for count, mode in zip(counted, modes, strict=True)]
    share = total(weights)
    channels = zip(*(mode.mean for mode in modes), strict=True)
    sums = [_dot(weights, levels, LEVEL_BITS) for levels in channels]
    return [quotient(each + (share >> 1), share, 8) for each in sums]


def _moved(old: Mode, weight: Staged, distance: Staged, pixel: Colour, c: Any) -> list[Staged]:
    """The variance and the mean."""
    gain = Staged(weight.flow, c.gain, weight.stage)
    share = quotient(gain, weight, _DIVISION_BITS, _STEP_BITS)
    targets = distance, *(level << LEVEL_BITS for level in pixel)
    variance, *mean = (
        _rounded((value << FINE_BITS) + ((target - value) * share >> _STEP_BITS - FINE_BITS), c)
        for value, target in zip(old[1:], targets, strict=True)
    )
    capped = where(variance > c.max_variance, c.max_variance, variance)
    return [where(variance < c.min_variance, c.min_variance, capped), *mean]


def _inserted(modes: Sequence[Mode], chosen: Mode, slot: Staged, c: Any) -> list[Mode]:
    """`chosen` takes its place by weight, and the lighter modes shift down into its old slot."""
    step = slot.flow.step
    lighter = joined([mode.weight <= chosen.weight for mode in modes])
    shifts = step(
        lambda light, old: Mux(c.learning, _from(light | old) & _up_to(old), 0), lighter, slot
    )

    def settled(shifting: Value, own: Value, new: Value, above: Value) -> Value:
        return Mux(shifting[-1], Mux(shifting[:-1].any(), above, new), own)

    return [
        Mode(
            *(
                step(settled, shifts[max(at - 1, 0) : at + 1], *fields)
                for fields in zip(mode, chosen, modes[max(at - 1, 0)], strict=True)
            )
        )
        for at, mode in enumerate(modes)
    ]


def _squared_distance(mean: Colour, pixel: Colour) -> Staged:
    gaps = [level - (other << LEVEL_BITS) for level, other in zip(mean, pixel, strict=True)]
    return total([(gap * gap)[LEVEL_BITS : 2 * WORD_BITS] for gap in gaps])


def _dot(a: Sequence[Staged], b: Sequence[Staged], dropped_bits: int = 0) -> Staged:
    return total([one * other >> dropped_bits for one, other in zip(a, b, strict=True)])


def _running_totals(terms: Sequence[Staged]) -> list[Staged]:
    totals, bits = [terms[0]], len(terms[0]) + len(terms).bit_length()
    for term in terms[1:]:
        totals.append((totals[-1] + term)[:bits])
    return totals


def _rounded(fine: Staged, c: Any) -> Staged:
    return saturated(fine + c.dither >> FINE_BITS, WORD_BITS)


def _pick(slot: Staged, options: Sequence[Staged]) -> Staged:
    def pick(flags: Value, picked: Value, *others: Value) -> Value:
        for flag, other in zip(flags[1:], others, strict=True):
            picked = Mux(flag, other, picked)
        return picked

    return slot.flow.step(pick, slot, *options)


def _from(flags: Value) -> Value:
    """The lowest set bit, and all above it."""
    return Cat(flags[: at + 1].any() for at in range(len(flags)))


def _up_to(flags: Value) -> Value:
    """The highest set bit, and all below it."""
    return _from(flags[::-1])[::-1]


def _lowest(flags: Value) -> Value:
    return flags & ~Cat(0, _from(flags)[:-1])
