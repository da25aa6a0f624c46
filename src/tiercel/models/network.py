"""SiamRPN++ in PyTorch, in steps that can each run on a different device.

    template: backbone -> neck -> kernels ---------+
    search:   backbone -> neck -> search_features -+-> correlate -> heads -> cls, loc

Every step but `correlate` can be traced by `torch.fx` and, once `folded`, holds only operators
that a DPU has. The official variants have the keys of pysot's checkpoints.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, cast

import torch
from torch import Tensor, nn

from tiercel.models.backbones import (
    AlexNet,
    Backbone,
    MobileNetV2,
    ResNet50,
    ShortResNet18,
    conv,
    normed,
)

_FIRST_LEVEL = 2  # checkpoints number the levels after ResNet's stages
_BACKBONES: dict[str, type[Backbone]] = {
    "resnet50": ResNet50,
    "mobilenetv2": MobileNetV2,
    "alexnet": AlexNet,
    "resnet18": ShortResNet18,
}


@dataclass(frozen=True)
class Variant:
    """The shape of one network."""

    backbone: str
    neck: tuple[int, ...] = (256, 256, 256)  # each level's width; empty for no neck
    fusion: Literal["learned", "mean", "sum"] = "mean"  # of the levels' outputs
    template_margin: int = 4  # cells dropped from each side of the template's map
    anchors: int = 5
    merged: bool = False  # the neck adds its levels, and one head serves them all
    head_kernels: tuple[int, ...] = (1,)  # sizes of the hidden layers after the correlation


VARIANTS = {
    "resnet50": Variant("resnet50", fusion="learned"),
    "resnet50_otb": Variant("resnet50"),
    "resnet50_lt": Variant("resnet50", neck=(128, 256, 512), fusion="learned"),
    "mobilenetv2": Variant("mobilenetv2"),
    "alexnet": Variant("alexnet", neck=(), fusion="sum", template_margin=0),
    "small": Variant(
        "resnet18",
        neck=(64, 64),
        fusion="sum",
        template_margin=3,
        anchors=1,
        merged=True,
        head_kernels=(3, 3),
    ),
}


def correlate(features: Tensor, kernels: Tensor) -> Tensor:
    """Slide each channel of each kernel over the same channel of its own search features."""
    batch, channels = kernels.shape[:2]
    groups = batch * channels
    maps = nn.functional.conv2d(
        features.reshape(1, groups, *features.shape[2:]),
        kernels.reshape(groups, 1, *kernels.shape[2:]),
        groups=groups,
    )
    return maps.reshape(batch, channels, *maps.shape[2:])


def _total(maps: Sequence[Tensor]) -> Tensor:
    return sum(maps[1:], start=maps[0])


class Neck(nn.Module):
    """Brings each level of the backbone to the width of its head."""

    def __init__(self, channels: Sequence[int], variant: Variant) -> None:
        super().__init__()
        self._merged = variant.merged
        for level, width in enumerate(variant.neck):
            adjust = nn.Sequential()
            adjust.add_module("downsample", normed(conv(channels[level], width, 1)))
            self.add_module(f"downsample{_FIRST_LEVEL + level}", adjust)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        adjusted = [adjust(levels[index]) for index, adjust in enumerate(self.children())]
        return [_total(adjusted)] if self._merged else adjusted or levels


class Branch(nn.Module):
    """The layers on either side of one correlation."""

    def __init__(self, width: int, outputs: int, head_kernels: Sequence[int]) -> None:
        super().__init__()
        self.conv_kernel = normed(conv(width, width, 3), nn.ReLU())
        self.conv_search = normed(conv(width, width, 3), nn.ReLU())
        self.head = nn.Sequential()
        for size in head_kernels:
            self.head.extend(normed(conv(width, width, size, padding=size // 2), nn.ReLU()))
        self.head.append(nn.Conv2d(width, outputs, 1))


def _proposer(width: int, variant: Variant) -> nn.Module:
    return nn.ModuleDict(
        {
            "cls": Branch(width, 2 * variant.anchors, variant.head_kernels),
            "loc": Branch(width, 4 * variant.anchors, variant.head_kernels),
        }
    )


class SiamRpn(nn.Module):
    """One network, with no state of any target. Images are BGR from 0 to 255, as NCHW.

    Lists of kernels, features and correlations are in the order of `branches`.
    """

    def __init__(self, variant: Variant | str) -> None:
        super().__init__()
        self.variant = variant = VARIANTS[variant] if isinstance(variant, str) else variant
        self.backbone = _BACKBONES[variant.backbone]()
        self.neck = Neck(self.backbone.channels, variant)
        widths = variant.neck or self.backbone.channels
        if variant.merged or len(widths) == 1:
            self.rpn_head = _proposer(widths[0], variant)
        else:
            self.rpn_head = nn.ModuleDict(
                {
                    f"rpn{level}": _proposer(width, variant)
                    for level, width in enumerate(widths, _FIRST_LEVEL)
                }
            )
        if variant.fusion == "learned":
            self.rpn_head.cls_weight = nn.Parameter(torch.ones(len(widths)))
            self.rpn_head.loc_weight = nn.Parameter(torch.ones(len(widths)))

    @property
    def branches(self) -> list[Branch]:
        """`cls` and then `loc`, for each level in turn."""
        return [module for module in self.rpn_head.modules() if isinstance(module, Branch)]

    def kernels(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """The template's side of each correlation, from the neck's output."""
        margin = self.variant.template_margin
        branches = self.branches
        centres = [levels[index] for index in range(len(branches) // 2)]
        if margin:
            centres = [level[:, :, margin:-margin, margin:-margin] for level in centres]
        return [branch.conv_kernel(centres[index // 2]) for index, branch in enumerate(branches)]

    def search_features(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """The search image's side of each correlation, from the neck's output."""
        return [
            branch.conv_search(levels[index // 2]) for index, branch in enumerate(self.branches)
        ]

    def heads(self, correlations: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The raw `cls` and `loc` maps, fused over the levels."""
        maps = [branch.head(correlations[index]) for index, branch in enumerate(self.branches)]
        if self.variant.fusion != "sum":
            maps = [each * share for each, share in zip(maps, self._shares(), strict=True)]
        return _total(maps[0::2]), _total(maps[1::2])

    def forward(self, template: Tensor, search: Tensor) -> tuple[Tensor, Tensor]:
        kernels = self.kernels(self.neck(self.backbone(template)))
        features = self.search_features(self.neck(self.backbone(search)))
        return self.heads(list(map(correlate, features, kernels)))

    @torch.no_grad()
    def folded(self) -> "SiamRpn":
        """A copy with each level's share moved into its last layer, so that fusion only adds."""
        network = copy.deepcopy(self)
        if self.variant.fusion != "sum":
            for branch, share in zip(network.branches, self._shares(), strict=True):
                for parameter in branch.head[-1].parameters():
                    parameter.mul_(share)
        if self.variant.fusion == "learned":
            del network.rpn_head.cls_weight, network.rpn_head.loc_weight
        network.variant = replace(self.variant, fusion="sum")
        return network

    def _shares(self) -> Sequence[Tensor | float]:
        count = len(self.branches)
        if self.variant.fusion == "mean":
            return [2 / count] * count
        weights = cast("list[Tensor]", [self.rpn_head.cls_weight, self.rpn_head.loc_weight])
        return torch.stack(weights, dim=1).softmax(dim=0).flatten().unbind()
