"""Turn a PyTorch `SiamRpn` into plain layers and arrays, with each batch norm folded in."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH, Graph, Layer
from tiercel.models.model import Weights
from tiercel.models.network import SiamRpn

_ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu6"}


def trace(network: SiamRpn) -> tuple[Graph, dict[str, Weights]]:
    """The network is left as it was, in whichever mode and on whichever device."""
    folded = network.folded().to("cpu", torch.float32).eval()
    steps = _Steps(folded)
    levels = steps.add("backbone", "backbone", PATCH)
    levels = steps.add("neck", "neck", levels)
    kernels = steps.add("kernel", "kernels", levels)
    features = steps.add("search", "search_features", levels)
    correlations = [steps.correlate(*pair) for pair in zip(features, kernels, strict=True)]
    cls, loc = map(steps.terms, steps.add("predict", "heads", correlations))
    weights = {name: _arrays(conv) for name, conv in steps.convolutions.items()}
    return Graph(tuple(steps.layers.values()), cls, loc), weights


class _Method(nn.Module):
    """Gives `torch.fx` one step of the network as a module."""

    def __init__(self, network: SiamRpn, method: str, count: int | None) -> None:
        super().__init__()
        self.network, self._method, self._count = network, method, count

    def forward(self, maps: Any) -> Any:
        listed = maps if self._count is None else [maps[index] for index in range(self._count)]
        return getattr(self.network, self._method)(listed)


class _Steps:
    def __init__(self, network: SiamRpn) -> None:
        self._network = network
        self.layers: dict[str, Layer] = {}
        self.convolutions: dict[str, nn.Conv2d] = {}

    def add(self, part: str, method: str, inputs: str | Sequence[str]) -> Any:
        """Append the layers of one step, and return the names of its results."""
        root = _Method(self._network, method, None if isinstance(inputs, str) else len(inputs))
        names: dict[fx.Node, Any] = {}
        *nodes, output = fx.Tracer().trace(root).nodes
        for node in nodes:
            arguments: Any = fx.node.map_arg(node.args, names.__getitem__)
            if node.op == "placeholder":
                names[node] = inputs
            elif node.op == "call_module":
                module = root.get_submodule(str(node.target))
                names[node] = self._module(part, node, module, arguments[0])
            elif node.target is operator.add:
                names[node] = self._append(part, "add", arguments)
            elif node.target is operator.getitem:
                names[node] = self._item(part, *arguments)
            else:
                raise _unsupported(node.format_node())
        return fx.node.map_arg(output.args[0], names.__getitem__)

    def correlate(self, features: str, kernel: str) -> str:
        return self._append("correlation", "correlate", (features, kernel))

    def terms(self, name: str) -> tuple[str, ...]:
        """Take the last additions out of the graph, so that they are made without rounding."""
        if self.layers[name].op != "add":
            return (name,)
        return sum(map(self.terms, self.layers.pop(name).inputs), ())

    def _append(
        self, part: str, op: str, inputs: Sequence[str], name: str = "", **fields: Any
    ) -> str:
        name = name or f"{part}_{op}_{len(self.layers)}"
        if "channels" not in fields:
            fields["channels"] = self.layers[inputs[0]].channels
        self.layers[name] = Layer(name, part, op, tuple(inputs), **fields)
        return name

    def _item(self, part: str, source: Any, index: Any) -> Any:
        if isinstance(index, int):
            return source[index]
        margin = index[-1].start
        if tuple(index) != (slice(None),) * 2 + (slice(margin, -margin),) * 2:
            raise _unsupported(f"the slice {index}")
        return self._append(part, "crop", [source], margin=margin)

    def _module(self, part: str, node: fx.Node, module: nn.Module, source: str) -> str:
        if isinstance(module, nn.Conv2d):
            name = str(node.target).removeprefix("network.").replace(".", "_")
            depthwise = 1 < module.groups == module.in_channels == module.out_channels
            if module.padding_mode != "zeros" or not (depthwise or module.groups == 1):
                raise _unsupported(module)
            self.convolutions[name] = module
            op = "depthwise" if depthwise else "conv"
            fields = _window(module) | {"channels": module.out_channels}
            return self._append(part, op, [source], name, **fields)
        if isinstance(module, nn.MaxPool2d) and not module.ceil_mode:
            return self._append(part, "max_pool", [source], **_window(module))
        # What remains is folded into an earlier layer, whose bare output nothing else may read.
        target, earlier = self.layers[source], node.all_input_nodes[0]
        if target.op == "max_pool" and type(module) in _ACTIVATIONS and len(earlier.users) == 1:
            target, earlier = self.layers[target.inputs[0]], earlier.all_input_nodes[0]
        if len(earlier.users) > 1 or target.part != part or target.activation != "none":
            raise _unsupported(module)
        if isinstance(module, nn.BatchNorm2d) and target.weighted:
            self.convolutions[source] = fuse_conv_bn_eval(self.convolutions[source], module)
        elif type(module) in _ACTIVATIONS:
            self.layers[target.name] = replace(target, activation=_ACTIVATIONS[type(module)])
        else:
            raise _unsupported(module)
        return source


def _window(module: nn.Conv2d | nn.MaxPool2d) -> dict[str, Any]:
    fields = {
        "size": module.kernel_size,
        "stride": module.stride,
        "padding": module.padding,
        "dilation": module.dilation,
    }
    if any(len(np.unique(value)) > 1 for value in fields.values()):
        raise _unsupported(module)
    return {name: np.unique(value).item() for name, value in fields.items()}


def _arrays(conv: nn.Conv2d) -> Weights:
    bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias
    return Weights(*(each.detach().contiguous().numpy() for each in (conv.weight, bias)))


def _unsupported(what: object) -> ModelError:
    return ModelError(f"a model file cannot hold {what} at that place in a network")
