"""A model file's float layers as PyTorch operators, for many patches at once, on any device.

What precedes the correlation runs in half precision. The correlation multiplies two maps, which
could overflow it, so it and the few layers after it run in float32.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from tiercel.models.graph import PATCH, SHARED_PARTS, Layer
from tiercel.models.model import Model

_WIDE_PARTS = ("correlation", "predict")
_PEAK = 256.0  # of a map on the probes, after scaling: float16 holds 255 times as much
_PROBE_GRAINS = 1, 4, 16, 1024  # pixels along the side of a square of one colour


class TorchLayers:
    """Patches are (count, side, side, 3), from 0 to 255. Holds nothing of any target.

    `peaks` has the largest values expected of the maps. A map that would come near the limit of
    float16 is held divided by a power of two, which the weights round it make up for.
    """

    def __init__(
        self, model: Model, device: torch.device, dtype: torch.dtype, peaks: Mapping[str, float]
    ) -> None:
        self._model, self._device, self._dtype = model, device, dtype
        graph, sides = model.graph, model.sides
        self._kernel_shapes = {
            name: (graph.channels(name), sides[name], sides[name])
            for name in graph.outputs_of("kernel")
        }
        self._kernel_sizes = [math.prod(shape) for shape in self._kernel_shapes.values()]
        self.kernel_size = sum(self._kernel_sizes)
        self._scales = {PATCH: 1.0}
        self._operators = {
            layer.name: self._operator(layer, peaks.get(layer.name, 0.0)) for layer in graph.layers
        }

    def template(self, patches: Tensor, peaks: dict[str, float] | None = None) -> Tensor:
        """Each patch's kernels, as a row of `kernel_size`. `peaks` is raised to those seen."""
        maps = self._run((*SHARED_PARTS, "kernel"), patches, {}, peaks)
        return torch.cat([maps[name].flatten(1) for name in self._kernel_shapes], 1).float()

    def search(
        self, patches: Tensor, kernels: Tensor, peaks: dict[str, float] | None = None
    ) -> Tensor:
        """For each patch and its row of kernels, the channels of `cls` and then those of `loc`."""
        pieces = zip(self._kernel_shapes.items(), kernels.split(self._kernel_sizes, 1), strict=True)  # type: ignore[no-untyped-call]
        maps = {name: piece.reshape(-1, *shape) for (name, shape), piece in pieces}
        maps = self._run((*SHARED_PARTS, "search", *_WIDE_PARTS), patches, maps, peaks)
        ends = self._model.graph.cls, self._model.graph.loc
        return torch.cat(
            [sum(map(maps.__getitem__, rest), maps[first]) for first, *rest in ends], 1
        )

    def _run(
        self,
        parts: Sequence[str],
        patches: Tensor,
        maps: dict[str, Tensor],
        peaks: dict[str, float] | None,
    ) -> dict[str, Tensor]:
        maps[PATCH] = patches.permute(0, 3, 1, 2).to(self._dtype)
        layers = [layer for layer in self._model.graph.layers if layer.part in parts]
        last_readers = {name: layer for layer in layers for name in layer.inputs}
        wanted_later = () if "correlation" in parts else self._kernel_shapes
        for layer in layers:
            result = self._operators[layer.name](*(maps[name] for name in layer.inputs))
            if peaks is not None:
                peaks[layer.name] = max(peaks.get(layer.name, 0.0), float(result.abs().max()))
            if layer.activation == "relu":
                result.relu_()
            elif layer.activation == "relu6":
                result.clamp_(0, 6 * self._scales[layer.name])
            maps[layer.name] = result
            for name in set(layer.inputs).difference(wanted_later):
                if last_readers[name] is layer:
                    del maps[name]
        return maps

    def _operator(self, layer: Layer, peak: float) -> Callable[..., Tensor]:
        """Also settles the scale of the layer's map."""
        if layer.weighted:
            return self._convolution(layer, peak)
        scales = [self._scales[name] for name in layer.inputs]
        if layer.op == "correlate":
            self._scales[layer.name] = math.prod(scales)
            return _correlate
        self._scales[layer.name] = least = min(scales)
        if layer.op == "add":
            ratio = least / max(scales)
            if scales[0] == least:
                return lambda first, second: torch.add(first, second, alpha=ratio)
            return lambda first, second: torch.add(second, first, alpha=ratio)
        if layer.op == "crop":
            inside = slice(layer.margin, -layer.margin or None)
            return lambda maps: maps[:, :, inside, inside]
        return lambda maps: functional.max_pool2d(maps, layer.size, layer.stride, layer.padding)

    def _convolution(self, layer: Layer, peak: float) -> Callable[[Tensor], Tensor]:
        wide = layer.part in _WIDE_PARTS
        scale = 1.0 if wide or peak <= _PEAK else 2.0 ** -math.frexp(peak / _PEAK)[1]
        self._scales[layer.name] = scale
        weight, bias = (torch.tensor(each).float() for each in self._model.weights[layer.name])
        dtype = torch.float32 if wide else self._dtype
        order = torch.contiguous_format if wide else torch.channels_last  # what tensor cores read
        weight *= scale / self._scales[layer.inputs[0]]
        weight = weight.to(self._device, dtype).contiguous(memory_format=order)
        bias = (bias * scale).to(self._device, dtype)
        groups = layer.channels if layer.op == "depthwise" else 1
        return lambda maps: functional.conv2d(
            maps, weight, bias, layer.stride, layer.padding, layer.dilation, groups
        )


def _correlate(features: Tensor, kernels: Tensor) -> Tensor:
    """Every channel of every patch is a group of one convolution."""
    count, channels = features.shape[:2]
    features = features.to(torch.float32, memory_format=torch.contiguous_format)
    result = functional.conv2d(
        features.reshape(1, count * channels, *features.shape[2:]),
        kernels.reshape(count * channels, 1, *kernels.shape[2:]),
        groups=count * channels,
    )
    return result.reshape(count, channels, *result.shape[2:])


def half_precision(model: Model, device: torch.device) -> TorchLayers:
    """The layers in float16, scaled by what they give in float32 on the harshest of patches."""
    exact, constants = TorchLayers(model, device, torch.float32, {}), model.constants
    peaks: dict[str, float] = {}
    for probe in _probes(constants.search_size):
        patch, side = probe.to(device), constants.template_size
        exact.search(patch, exact.template(patch[:, :side, :side], peaks), peaks)
    return TorchLayers(model, device, torch.float16, peaks)


def _probes(side: int) -> Iterator[Tensor]:
    """Squares of saturated colours, from single pixels to plain white."""
    generator = torch.Generator().manual_seed(0)
    colours = torch.randint(0, 2, (side, side, 3), generator=generator) * 255
    colours[0, 0] = 255
    for grain in _PROBE_GRAINS:
        squares = torch.arange(side) // grain
        yield colours[squares][:, squares][None]
