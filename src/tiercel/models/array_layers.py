"""The layers in NumPy, for calibration and for the DPU's integer reference."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tiercel.models.correlation import correlate
from tiercel.models.graph import Layer
from tiercel.models.model import Array

ACTIVATION_LIMITS = {
    **dict.fromkeys(("none", "leaky"), (-np.inf, np.inf)),
    "relu": (0.0, np.inf),
    "relu6": (0.0, 6.0),
}
LEAK = 26 / 256  # the one slope that the DPU's leaky ReLU has


def windows(layer: Layer, source: Array) -> Array:
    """A view of what each output pixel reads: (row, column, y, x, channel)."""
    if layer.padding:
        # Repeating the edge adds no new maximum.
        widths = (layer.padding,) * 2, (layer.padding,) * 2, (0, 0)
        source = np.pad(source, widths, "edge" if layer.op == "max_pool" else "constant")
    reach = layer.dilation * (layer.size - 1) + 1
    view = sliding_window_view(source, (reach, reach), axis=(0, 1))  # type: ignore[call-overload]
    spaced = view[:: layer.stride, :: layer.stride, :, :: layer.dilation, :: layer.dilation]
    return np.moveaxis(spaced, 2, -1)


def weight_matrix(layer: Layer, weight: Array, dtype: type = np.float32) -> Array:
    """A column for each output, with rows in the order of a flattened window."""
    return np.ascontiguousarray(weight.transpose(2, 3, 1, 0), dtype).reshape(-1, layer.channels)


def products(layer: Layer, view: Array, matrix: Array) -> Array:
    """Each window's sums of products, without the bias, in the type of the `weight_matrix`."""
    if layer.op == "depthwise":
        sums = np.einsum("...yxc,yxc->...c", view, matrix.reshape(view.shape[-3:]))
    else:
        sums = view.reshape(-1, len(matrix)) @ matrix
    return np.asarray(sums).reshape(*view.shape[:-3], layer.channels)


def convolve(layer: Layer, source: Array, matrix: Array) -> Array:
    return products(layer, windows(layer, source.astype(matrix.dtype, copy=False)), matrix)


def select(layer: Layer, source: Array, *others: Array) -> Array:
    """A layer that only passes on values, in their own type."""
    if layer.op == "concat":
        return np.concatenate([source, *others], axis=2)
    if layer.op == "upsample":
        return source.repeat(layer.stride, axis=0).repeat(layer.stride, axis=1)
    if layer.op == "crop":
        inner = slice(layer.margin, len(source) - layer.margin)
        return source[inner, inner]
    view = windows(layer, source)
    largest = view[:, :, 0, 0].copy()
    for y, x in np.ndindex(layer.size, layer.size):
        np.maximum(largest, view[:, :, y, x], out=largest)
    return largest


def combine(layer: Layer, first: Array, second: Array) -> Array:
    """An add or a correlation."""
    return correlate(first, second) if layer.op == "correlate" else first + second
