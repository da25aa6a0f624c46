"""The mixture core's numbers, which its driver and its hardware description share.

A pixel's state is five weights, five variances, and five means for each channel, of 16 bits each
and in the steps of the CPU's 16-bit state.
"""

import numpy as np

from tiercel.executors.kv260.layout import BEAT_BYTES
from tiercel.foreground.pixel_rule import (
    COMPLEXITY_PRIOR,
    LEVEL_SCALE,
    MODES,
    WEIGHT_SCALE,
    Constants,
)

WORD_BITS = 16
WHOLE_WEIGHT = int(WEIGHT_SCALE)
# Bits after the point.
LEVEL_BITS = int(LEVEL_SCALE).bit_length() - 1  # of means and variances
FINE_BITS = 8  # of a stored step
RATE_BITS = 25
THRESHOLD_BITS = 12
BRIGHTNESS_BITS = 17

GROUP = 16  # pixels that fill whole beats on every stream


def state_words(channels: int) -> int:
    return MODES * (2 + channels)


def stream_settings(pixels: int, channels: int, show_background: bool) -> dict[str, int]:
    """The registers that shape a job on whole groups of pixels."""
    return {
        "frame_beats": pixels * (channels if show_background else 1) // BEAT_BYTES,
        "state_beats": pixels * state_words(channels) * WORD_BITS // 8 // BEAT_BYTES,
        "grey": channels == 1,
        "show_background": show_background,
    }


def fixed_point(constants: Constants) -> dict[str, int]:
    """The registers that hold one frame's constants."""
    c, whole = constants, WHOLE_WEIGHT << FINE_BITS

    def steps(value: np.float32, scale: float) -> int:
        return round(float(value) * scale)

    gain = steps(c.rate, whole)
    return {
        "learning": int(gain > 0),
        "rate": steps(c.rate, 1 << RATE_BITS) if gain else 0,
        "gain": gain,
        "kept": whole - gain,
        "prior": steps(COMPLEXITY_PRIOR, gain),
        "dither": steps(c.dither, 1 << FINE_BITS),
        "variance_threshold": steps(c.variance_threshold, 1 << THRESHOLD_BITS),
        "match_threshold": steps(c.match_threshold, 1 << THRESHOLD_BITS),
        "background_ratio": steps(c.background_ratio, WHOLE_WEIGHT),
        "initial_variance": steps(c.initial_variance, 1 << LEVEL_BITS),
        "min_variance": steps(c.min_variance, 1 << LEVEL_BITS),
        "max_variance": steps(c.max_variance, 1 << LEVEL_BITS),
        "shadow_threshold": min(
            steps(c.shadow_threshold, 1 << BRIGHTNESS_BITS), (1 << BRIGHTNESS_BITS) - 1
        ),
        "shadow_value": int(c.shadow_value) if c.detect_shadows else 255,
    }
