"""Time the trackers' CUDA executors beside their targets for an H100.

Times are of whole frames on the host's clock, one straight after another, upload included.
"""

import itertools
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tiercel.box import Box
from tiercel.evaluation.interleaving import median_ms
from tiercel.evaluation.table import NO_TARGET, TimedRow
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.image import Image
from tiercel.tracking.base import BaseTracker, update_trackers
from tiercel.tracking.kcf import KcfTracker
from tiercel.tracking.searcher import CpuSearcher
from tiercel.tracking.siamrpn import SiamRpnTracker

_SIZE, _SIDE = (1280, 720), 48


def kcf(count: int = 64, length: int = 40) -> list[TimedRow]:
    frames, boxes = swaying_targets(_SIZE, _SIDE, count, length)

    def kcf_ms(executor: str, targets: int) -> float:
        return _tracking_ms(partial(KcfTracker, executor=executor), frames, boxes[:targets])

    name = f"KCF, {_SIZE[0]}x{_SIZE[1]}"
    return [
        (f"{name}, {count} targets", kcf_ms("cuda", count), 2.0),
        (f"{name}, {count} targets, on the CPU", kcf_ms("cpu", count), NO_TARGET),
        (f"{name}, one target", kcf_ms("cuda", 1), NO_TARGET),
        (f"{name}, one target, on the CPU", kcf_ms("cpu", 1), NO_TARGET),
    ]


def siamrpn(variant: str = "resnet50", count: int = 8, length: int = 40) -> list[TimedRow]:
    """The weights are random, since time does not depend on them; every frame is believed."""
    import torch

    from tiercel.evaluation.network_bench import EagerNetwork, frame_step
    from tiercel.models.build import float_model
    from tiercel.models.checkpoint import OFFICIAL_CONSTANTS
    from tiercel.models.cuda_torch import open_torch
    from tiercel.models.model_file import write_model
    from tiercel.models.network import SiamRpn

    torch.manual_seed(0)
    frames, boxes = swaying_targets(_SIZE, _SIDE, count, length)
    module = SiamRpn(variant)
    with torch.no_grad():  # batch norm learns its scales, or the outputs would be only biases
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = None
        module.backbone(torch.rand(1, 3, 127, 127) * 255)
    module.eval()
    model = float_model(module, OFFICIAL_CONSTANTS[variant], half=True)
    with tempfile.TemporaryDirectory() as folder:
        write_model(model, path := Path(folder, "model"))
        make = partial(SiamRpnTracker, path, executor="cuda", min_confidence=0)
        one, many = (_tracking_ms(make, frames, each) for each in (boxes[:1], boxes))
        bare = _frame_ms(frame_step(make().searcher, frames[0], boxes[0]), frames)
    eager = EagerNetwork(module, model, open_torch())
    eager_ms = _frame_ms(frame_step(CpuSearcher(eager), frames[0], boxes[0]), frames)
    name = f"SiamRPN++ {variant}"
    return [
        (f"{name}, whole frame", one, 2.0),
        (f"{name}, whole frame, {count} targets", many, NO_TARGET),
        (f"{name}, without the correlation filters", bare, eager_ms / 3),
        (f"{name}, the same in eager PyTorch, TF32", eager_ms, NO_TARGET),
    ]


def _tracking_ms(
    make: Callable[[], BaseTracker], frames: Sequence[Image], boxes: Sequence[Box]
) -> float:
    trackers = [make() for _ in boxes]
    for tracker, box in zip(trackers, boxes, strict=True):
        tracker.start(frames[0], box)
    return _frame_ms(partial(update_trackers, trackers), frames)


def _frame_ms(step: Callable[[Image], object], frames: Sequence[Image]) -> float:
    """Twice round the clip, which ends where it began. The first round warms up."""
    clip = itertools.cycle(frames)
    return median_ms(lambda: step(next(clip)), len(frames), warm_ups=len(frames))
