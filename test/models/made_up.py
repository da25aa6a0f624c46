"""A tiny network with every kind of layer, and a slow, plain way to run one."""

import functools
import math

import cv2
import numpy as np

from tiercel.models.graph import PATCH, Graph, Layer
from tiercel.models.model import Model, TrackingConstants, Weights
from tiercel.models.quantisation import quantise

CONSTANTS = TrackingConstants(31, 47, 4, ((16, 12),), penalty_k=0.1, window=0.4, lr=0.3)
LAYERS = (
    Layer("stem", "backbone", "conv", (PATCH,), 10, size=3, stride=2, activation="relu"),
    Layer("pool", "backbone", "max_pool", ("stem",), 10, size=3, stride=2, padding=1),
    Layer("wide", "backbone", "conv", ("pool",), 21, activation="relu6"),
    Layer("spread", "backbone", "depthwise", ("wide",), 21, 3, 1, 2, 2, activation="relu6"),
    Layer("narrow", "backbone", "conv", ("spread",), 10),
    Layer("sum", "backbone", "add", ("narrow", "pool"), 10, activation="relu"),
    Layer("level", "neck", "conv", ("sum",), 18, size=3, padding=1),
    Layer("centre", "kernel", "crop", ("level",), 18, margin=1),
    Layer("kernel", "kernel", "conv", ("centre",), 18, size=3, activation="relu"),
    Layer("features", "search", "conv", ("level",), 18, size=3, activation="relu"),
    Layer("match", "correlation", "correlate", ("features", "kernel"), 18),
    Layer("hidden", "predict", "conv", ("match",), 18, activation="relu"),
    Layer("cls", "predict", "conv", ("hidden",), 2),
    Layer("loc", "predict", "conv", ("hidden",), 4),
    Layer("more_loc", "predict", "conv", ("match",), 4),
)


def picture(side, seed):
    rng = np.random.default_rng(seed)
    return cv2.resize(rng.integers(0, 256, (side // 4, side // 4, 3), np.uint8), (side, side))


def pairs(count, first_seed=0, constants=CONSTANTS):
    margin = (constants.search_size - constants.template_size) // 2
    searches = [picture(constants.search_size, first_seed + each) for each in range(count)]
    return [(search[margin:-margin, margin:-margin], search) for search in searches]


def float_model(layers=LAYERS, constants=CONSTANTS, unevenness=1.0):
    """As if batch norms were folded in. The first channels of a map are `unevenness` louder."""
    graph, rng = Graph(layers, ("cls",), ("loc", "more_loc")), np.random.default_rng(0)
    weights = {}
    ((template, search),) = pairs(1, 1000, constants)
    loudness = {PATCH: np.ones(3)}

    def normalised(layer, source):
        if layer.name not in weights:
            weight = rng.standard_normal(graph.weight_shape(layer))
            along = (-1, 1, 1, 1) if layer.op == "depthwise" else (-1, 1, 1)
            weight /= loudness.get(layer.inputs[0], np.ones(1)).reshape(along)
            sums = plain_sums(layer, source, weight)
            gain = 1 / (sums.std(axis=(0, 1)) + 1e-3)
            if layer.name in ("wide", "spread", "hidden"):
                loudness[layer.name] = np.geomspace(2, 2 / unevenness, layer.channels)
                gain *= loudness[layer.name]
            arrays = weight * gain.reshape(-1, 1, 1, 1), -sums.mean(axis=(0, 1)) * gain
            weights[layer.name] = Weights(*(each.astype(np.float32) for each in arrays))
        return weights[layer.name]

    run_plainly(graph, functools.partial(_float_layer, normalised), template, search)
    return Model("tiny", constants, graph, weights)


@functools.cache
def quantised_model():
    return quantise(float_model(), pairs(24))


def plain_float(model, template, search):
    layer = functools.partial(_float_layer, lambda each, _: model.weights[each.name])
    return fused(model.graph, run_plainly(model.graph, layer, template, search))


def run_plainly(graph, run_layer, template, search):
    """Every map of the search patch, where `run_layer(layer, *inputs)` does the arithmetic."""
    of_search, of_template = {PATCH: search}, {PATCH: template}
    for layer in graph.layers:
        if layer.part != "kernel":
            of_search[layer.name] = run_layer(layer, *map(of_search.get, layer.inputs))
        if layer.part in ("backbone", "neck", "kernel"):
            of_template[layer.name] = run_layer(layer, *map(of_template.get, layer.inputs))
            of_search.setdefault(layer.name, of_template[layer.name])
    return of_search


def fused(graph, maps):
    return [
        sum(maps[name] for name in names).transpose(2, 0, 1) for names in (graph.cls, graph.loc)
    ]


def plain_sums(layer, source, weight):
    pattern = "yxc,cyx->c" if layer.op == "depthwise" else "yxi,oiyx->o"
    weight = weight[:, 0] if layer.op == "depthwise" else weight
    return _slide(layer, source, 0, lambda window: np.einsum(pattern, window, weight))


def plain_unweighted(layer, first, second=None):
    if layer.op == "add":
        return first + second
    if layer.op == "crop":
        return first[layer.margin : -layer.margin, layer.margin : -layer.margin]
    if layer.op == "max_pool":
        return _slide(layer, first, -math.inf, lambda window: window.max(axis=(0, 1)))
    sliding = Layer("slide", "search", "depthwise", ("x",), layer.channels, size=len(second))
    return plain_sums(sliding, first, second.transpose(2, 0, 1)[:, None])


def error(found, wanted):
    """Relative to how much the wanted values vary."""
    squares = sum(np.square(a - b).sum() for a, b in zip(found, wanted, strict=True))
    return math.sqrt(squares / sum(np.square(b - b.mean()).sum() for b in wanted))


def _float_layer(weights_of, layer, *inputs):
    if layer.weighted:
        weight, bias = weights_of(layer, inputs[0])
        values = plain_sums(layer, inputs[0], weight) + bias
    else:
        values = plain_unweighted(layer, *inputs)
    if layer.activation == "none":
        return values
    return values.clip(0, 6 if layer.activation == "relu6" else None)


def _slide(layer, source, fill, reduce):
    edges = (layer.padding, layer.padding)
    source = np.pad(source.astype(np.float64), (edges, edges, (0, 0)), constant_values=fill)
    reach, gap = layer.dilation * (layer.size - 1) + 1, layer.dilation
    starts = range(0, len(source) - reach + 1, layer.stride)
    return np.array(
        [[reduce(source[y : y + reach : gap, x : x + reach : gap]) for x in starts] for y in starts]
    )
