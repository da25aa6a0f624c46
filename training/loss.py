"""What the network is taught: a box from each cell near the target, and that box's overlap."""

from typing import NamedTuple

import torch
from torch import Tensor

from tiercel.models.model_file import TrackingConstants

_CORE, _FRINGE = 0.25, 0.4  # of the box's sides, from its centre; cells between get no score loss
_BOX_WEIGHT = 2.0


class Progress(NamedTuple):
    """How one batch went."""

    loss: float
    overlap: float  # mean, of the best-scoring cell's box with a target that is present
    found: float  # share of those overlaps above one half


def pair_loss(
    cls: Tensor, loc: Tensor, boxes: Tensor, search_size: int, constants: TrackingConstants
) -> tuple[Tensor, Progress]:
    """Quality focal loss on the score and generalised IoU on the box, for a single anchor."""
    cells = cls.shape[-1]
    line = constants.stride * (torch.arange(cells) - (cells - 1) / 2) + search_size / 2
    places = torch.stack(torch.meshgrid(line, line, indexing="xy"))
    anchor = torch.tensor(constants.anchors[0])[:, None, None]
    centres, sizes = places + loc[:, :2] * anchor, loc[:, 2:].clamp(-3, 3).exp() * anchor

    present = boxes[:, 2] > 0
    true_low, true_sizes = boxes[:, :2, None, None], boxes[:, 2:, None, None]
    low, high, true_high = centres - sizes / 2, centres + sizes / 2, true_low + true_sizes
    shared = _area(torch.minimum(high, true_high) - torch.maximum(low, true_low))
    union = _area(sizes) + _area(true_sizes) - shared
    hull = _area(torch.maximum(high, true_high) - torch.minimum(low, true_low))
    overlap = shared / union

    # Even a thin target owns the cells nearest to it.
    spans = true_sizes.clamp(min=0.8 * constants.stride / _CORE)
    distance = ((places - true_low - true_sizes / 2) / spans).norm(dim=1)
    core = (distance < _CORE) & present[:, None, None]
    scored = core | (distance > _FRINGE) | ~present[:, None, None]
    boxed = (distance < _FRINGE) & present[:, None, None]

    logits, quality = cls[:, 1] - cls[:, 0], overlap.detach() * core
    surprise = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, quality, reduction="none"
    )
    score_loss = (surprise * (logits.sigmoid() - quality) ** 2 * scored).sum()
    weights = boxed * (1 - distance / _FRINGE / 1.2)
    box_loss = ((2 - overlap - union / hull) * weights).sum() / weights.sum().clamp(min=1)

    best = overlap.detach().flatten(1).gather(1, logits.flatten(1).argmax(1, keepdim=True))[present]
    loss = score_loss / core.sum().clamp(min=1) + _BOX_WEIGHT * box_loss
    return loss, Progress(loss.item(), best.mean().item(), (best > 0.5).float().mean().item())


def _area(sides: Tensor) -> Tensor:
    return sides[:, 0].clamp(min=0) * sides[:, 1].clamp(min=0)
