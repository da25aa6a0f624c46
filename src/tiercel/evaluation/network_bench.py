"""Speed of the official SiamRPN++ networks in int8, beside the same ones in eager PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tiercel.box import Box
from tiercel.evaluation.interleaving import Progress, interleaved_ms
from tiercel.evaluation.table import Table
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.executors.threads import set_threads
from tiercel.image import Image
from tiercel.models.build import float_model
from tiercel.models.checkpoint import OFFICIAL_CONSTANTS
from tiercel.models.model import Array, Model
from tiercel.models.network import SiamRpn, correlate
from tiercel.models.quantisation import quantise
from tiercel.models.runner import Network, open_network
from tiercel.pipeline.model_samples import patch_pairs
from tiercel.realtime.clock import StageClock
from tiercel.tracking.batch import Batch
from tiercel.tracking.pose import Pose
from tiercel.tracking.proposals import Proposer
from tiercel.tracking.searcher import CpuSearcher, Searcher

VARIANTS = ("resnet50", "mobilenetv2", "alexnet")


def official_networks(length: int, progress: Progress, variants: Sequence[str] = VARIANTS) -> Table:
    """A frame is its crop, the network and the choice of a box, over `length` frames.

    The weights are random, since time does not depend on them. No side repeats the template's work.
    """
    set_threads(1)
    torch.set_num_threads(1)
    frames, (box,) = swaying_targets((1280, 720), 100, count=1, length=length)
    columns = "network", "PyTorch fp32 ms", "float ms", "int8 ms", "int8: x faster than PyTorch"
    table = Table("SiamRPN++'s official networks, whole frame, one thread", columns)
    for variant in progress(variants, "networks"):
        module, constants = SiamRpn(variant).eval(), OFFICIAL_CONSTANTS[variant]
        model = quantise(
            float_model(module, constants), patch_pairs(frames, constants, 1), dpu=False
        )
        networks = [
            EagerNetwork(module, model),
            *(open_network(model, each) for each in ("float", "int8")),
        ]
        times = interleaved_ms(
            [frame_step(CpuSearcher(each), frames[0], box) for each in networks], frames
        )
        table.rows.append((variant, *times, times[0] / times[2]))
    return table


def frame_step(searcher: Searcher, first: Image, box: Box) -> Callable[[Image], Pose]:
    pose = Pose(*box.center, box.width, box.height)
    proposer = Proposer(searcher, Batch(first), pose)

    def step(frame: Image) -> Pose:
        batch = Batch(frame)
        (proposals,) = batch.run([proposer.propose(batch, pose)])
        return proposals.pose(proposals.best(proposals.scores, proposer.constants.window))

    return step


class EagerNetwork(Network):
    """The PyTorch module as it is defined, in the place of our runner."""

    def __init__(self, module: SiamRpn, model: Model, device: str = "cpu") -> None:
        self._module, self._device = module.to(device), device
        self.constants, self.map_size = model.constants, model.map_size

    @torch.inference_mode()
    def template(self, patch: Image) -> dict[str, Any]:
        kernels = self._module.kernels(self._levels(patch))
        return {str(index): kernel for index, kernel in enumerate(kernels)}

    @torch.inference_mode()
    def search(
        self, patch: Image, kernels: Mapping[str, Any], clock: StageClock | None = None
    ) -> tuple[Array, Array]:
        features = self._module.search_features(self._levels(patch))
        maps = map(correlate, features, kernels.values())
        cls, loc = self._module.heads(list(maps))
        return cls[0].cpu().numpy(), loc[0].cpu().numpy()

    def _levels(self, patch: Image) -> list[torch.Tensor]:
        image = torch.from_numpy(patch).to(self._device).permute(2, 0, 1)[None].float().contiguous()
        levels: list[torch.Tensor] = self._module.neck(self._module.backbone(image))
        return levels
