"""Train the neck and the heads on a frozen ImageNet backbone."""

import time
from collections.abc import Iterator, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from tiercel.models.model_file import TrackingConstants
from tiercel.models.network import SiamRpn, correlate
from training.batches import SEARCH_SIZE, Batch, Batches
from training.loss import Progress, pair_loss

CONSTANTS = TrackingConstants(
    template_size=103,
    search_size=183,
    stride=8,
    anchors=((48, 48),),
    penalty_k=0.1,
    window=0.4,
    lr=0.4,
)

_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # RGB
_HIDDEN_RATE, _OTHER_RATE, _WEIGHT_DECAY = 0.01, 0.003, 0.03
_WARM_UP_STEPS = 50
_PRIOR_LOGIT = 3.0  # few cells hold the target


@torch.no_grad()
def initial_network(imagenet: Mapping[str, Tensor]) -> SiamRpn:
    """The small variant on ResNet-18's weights, with its first layer changed to take raw BGR."""
    network = SiamRpn("small")
    state = {key: imagenet[key].clone() for key in network.backbone.state_dict()}
    mean, std = (torch.tensor(each)[:, None, None] for each in (_IMAGENET_MEAN, _IMAGENET_STD))
    stem = state["conv1.weight"] / std
    state["bn1.running_mean"] += (stem * mean).sum(dim=(1, 2, 3))
    state["conv1.weight"] = stem.flip(1)
    network.backbone.load_state_dict(state)
    network.backbone.requires_grad_(False)
    cls, loc = (cast("nn.Conv2d", branch.head[-1]) for branch in network.branches)
    for layer in cls, loc:
        layer.weight.mul_(0.1)
    cast("Tensor", cls.bias).copy_(torch.tensor([_PRIOR_LOGIT, -_PRIOR_LOGIT]) / 2)
    cast("Tensor", loc.bias).zero_()
    return network


def fit(network: SiamRpn, batches: Batches, seconds: float) -> Iterator[Progress]:
    """Yield after each step. The rates fall to nothing with the clock, so it ends on time."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    # The neck's batch norms stay fixed: templates and scenes would each give them other statistics.
    network.eval().rpn_head.train()
    trained = [each for each in network.parameters() if each.requires_grad]
    hidden = [each for each in trained if each.ndim == 4 and len(each) > 4]
    others = [each for each in trained if each.ndim != 4 or len(each) <= 4]
    matrices = [_as_matrix(each.detach()) for each in hidden]
    optimisers: dict[torch.optim.Optimizer, float] = {
        torch.optim.Muon(matrices, weight_decay=_WEIGHT_DECAY): _HIDDEN_RATE,
        torch.optim.AdamW(others, weight_decay=0, fused=True): _OTHER_RATE,
    }
    started, steps = time.monotonic(), 0
    while (left := 1 - (time.monotonic() - started) / seconds) > 0:
        steps += 1
        loss, progress = _loss(network, batches.draw())
        network.zero_grad()
        torch.autograd.backward(loss)
        for matrix, weight in zip(matrices, hidden, strict=True):
            matrix.grad = _as_matrix(cast("Tensor", weight.grad))
        for optimiser, rate in optimisers.items():
            optimiser.param_groups[0]["lr"] = rate * min(left, steps / _WARM_UP_STEPS)
            optimiser.step()
        yield progress
    network.eval()


def _as_matrix(weight: Tensor) -> Tensor:
    """A view of a channels-last convolution, since Muon takes only matrices."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1)


def _loss(network: SiamRpn, batch: Batch) -> tuple[Tensor, Progress]:
    with torch.autocast("cpu", torch.bfloat16):
        kernels = network.kernels(network.neck(batch.templates))
        scenes = network.search_features(network.neck(batch.scenes))
        correlations = [
            correlate(features.index_select(0, batch.scene_of_pair), kernel)
            for features, kernel in zip(scenes, kernels, strict=True)
        ]
        cls, loc = network.heads(correlations)
    return pair_loss(cls.float(), loc.float(), batch.boxes, SEARCH_SIZE, CONSTANTS)
