"""Winograd's F(2x2, 3x3): 16 products for each 2x2 tile of a 3x3 convolution, instead of 36.

    tile = OUTPUT @ ((WEIGHTS @ w @ WEIGHTS.T) * (INPUTS @ x @ INPUTS.T)) @ OUTPUT.T

The signs are chosen so that OUTPUT's two rows are one kernel, shifted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiercel.models.array_layers import windows
from tiercel.models.graph import Layer
from tiercel.models.model import Array

INPUTS = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, 1, -1, 0], [0, 1, 0, -1]], np.float32)
WEIGHTS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.float32) / 2
OUTPUT_KERNEL = np.array([1, 1, -1], np.float32)

# With fewer channels or a smaller saving, the transforms cost about what the products save.
_LEAST_CHANNELS = 256
_LEAST_SAVING = 2


def pays(layer: Layer, side: int, input_channels: int) -> bool:
    """Whether tiles are the faster way to run the layer on a map of that shape."""
    covered = side + -side % (2 * layer.dilation)
    saving = 9 * side**2 / (4 * covered**2)
    wide = min(input_channels, layer.channels) >= _LEAST_CHANNELS
    return layer.tileable and wide and saving >= _LEAST_SAVING


def transformed_weights(weight: Array) -> Array:
    """(16, outputs, inputs), from a 3x3 convolution's weights."""
    flat: Array = np.kron(WEIGHTS, WEIGHTS) @ np.asarray(weight, np.float32).reshape(-1, 9).T
    return flat.reshape(16, *weight.shape[:2])


def tile_peaks(layer: Layer, weight: Array, sources: Sequence[Array]) -> tuple[Array, Array]:
    """The largest transformed inputs (16, inputs), and each output's largest sum of products."""
    weights = transformed_weights(weight).swapaxes(1, 2)
    # One tile in nine is enough, and an odd stride meets every phase of a dilation.
    tiling = replace(layer, size=4, stride=3, padding=2 * layer.dilation)
    input_peaks, product_peaks = [], []
    for source in sources:
        tiles = windows(tiling, source).reshape(-1, 16, source.shape[-1])
        inputs = (np.kron(INPUTS, INPUTS) @ tiles).swapaxes(0, 1)
        input_peaks.append(np.abs(inputs).max(axis=1))
        product_peaks.append(np.abs(inputs @ weights).max(axis=(0, 1)))
    return np.max(input_peaks, axis=0), np.max(product_peaks, axis=0)
