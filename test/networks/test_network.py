"""The PyTorch definition. Its agreement with pysot is proved in test_checkpoints.py."""

import operator

import pytest
import torch
from torch import fx, nn

from tiercel.models.network import VARIANTS, SiamRpn, Variant, correlate

DPU_MODULES = nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.ReLU6, nn.MaxPool2d


class Step(nn.Module):
    def __init__(self, network, name):
        super().__init__()
        self.network, self.name = network, name

    def forward(self, inputs):
        return getattr(self.network, self.name)(inputs)


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("name", "template", "search", "kernel", "widths", "cells"),
    [
        ("small", 103, 183, 5, [64], 17),
        ("alexnet", 127, 287, 4, [256], 21),
        ("mobilenetv2", 127, 255, 5, [256, 256, 256], 25),
        ("resnet50_lt", 127, 831, 5, [128, 256, 512], 97),
    ],
)
def test_shapes(name, template, search, kernel, widths, cells):
    with torch.device("meta"):
        network = SiamRpn(name).eval()
        images = [torch.empty(2, 3, side, side) for side in (template, search)]
    kernels = network.kernels(network.neck(network.backbone(images[0])))
    assert [each.shape for each in kernels] == [
        (2, width, kernel, kernel) for width in widths for _ in ("cls", "loc")
    ]
    assert [each.shape for each in network(*images)] == [
        (2, outputs * VARIANTS[name].anchors, cells, cells) for outputs in (2, 4)
    ]


def test_each_channel_of_each_pair_is_correlated_on_its_own():
    features, kernels = torch.randn(3, 4, 9, 8), torch.randn(3, 4, 5, 5)
    windows = features.unfold(2, 5, 1).unfold(3, 5, 1)
    wanted = torch.einsum("ncyxij,ncij->ncyx", windows, kernels)
    torch.testing.assert_close(correlate(features, kernels), wanted)


@pytest.mark.parametrize("fusion", ["learned", "mean"])
def test_folding_keeps_the_outputs_and_the_original(fusion):
    network = SiamRpn(Variant("resnet18", neck=(8, 16), fusion=fusion)).eval()
    for weights in network.rpn_head.parameters(recurse=False):
        weights.normal_()
    correlations = [torch.randn(1, width, 3, 3) for width in (8, 8, 16, 16)]
    wanted = network.heads(correlations)
    torch.testing.assert_close(network.folded().heads(correlations), wanted)
    torch.testing.assert_close(network.heads(correlations), wanted)


@pytest.mark.parametrize("name", ["small", "alexnet", "mobilenetv2", "resnet50"])
def test_the_steps_hold_only_operators_of_the_dpu(name):
    network = SiamRpn(name).eval().folded()
    for step in "backbone", "neck", "kernels", "search_features", "heads":
        traced = fx.symbolic_trace(Step(network, step))
        for node in traced.graph.nodes:
            if node.op == "call_module":
                assert isinstance(traced.get_submodule(node.target), DPU_MODULES)
            elif node.op not in ("placeholder", "output"):
                assert node.target in (operator.add, operator.getitem)
