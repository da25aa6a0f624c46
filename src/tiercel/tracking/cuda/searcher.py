"""SiamRPN++ on a GPU: the patches of all targets are cut there, and searched in one batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tiercel.image import Image
from tiercel.models.cuda_network import BUCKETS, CudaNetwork
from tiercel.models.model import Array, Model
from tiercel.tracking.batch import Batch
from tiercel.tracking.lockstep import pause
from tiercel.tracking.patches import WEIGHT_BITS, taps
from tiercel.tracking.searcher import Cut, Kernels

_LUMA, _LUMA_BITS = (3735, 19235, 9798), 15  # BT.601's weights of blue, green and red


class CudaSearcher:
    """Its one stage is network."""

    def __init__(self, model: Model) -> None:
        self.network = CudaNetwork(model)

    def new_queue(self, frame: Image) -> "SearchQueue":
        return SearchQueue(self.network, frame)

    def template(self, patch: Image) -> Kernels:
        with self.network.working():
            return {"all": self.network.template(self.network.upload(patch))}

    async def search(self, batch: Batch, cut: Cut, kernels: Kernels) -> tuple[Array, Array]:
        queue = batch.queue(self)
        ticket = len(queue.asked)
        queue.asked.append((cut, kernels["all"]))
        await pause()
        batch.clock.lap("network")
        return queue.answers[ticket]


class SearchQueue:
    """One frame on the device, and the searches in it."""

    def __init__(self, network: CudaNetwork, frame: Image) -> None:
        self.asked: list[tuple[Cut, Tensor]] = []
        self.answers: list[tuple[Array, Array]] = []
        self._network = network
        with network.working():
            self._frame = network.upload(np.atleast_3d(frame))

    def flush(self, *, wait: bool) -> None:
        network = self._network
        while waiting := self.asked[len(self.answers) :][: BUCKETS[-1]]:
            cuts, kernels = zip(*waiting, strict=True)
            with network.working():
                self.answers += network.search(
                    self.cut(cuts, network.constants.search_size), kernels
                )

    def cut(self, cuts: Sequence[Cut], size: int) -> Tensor:
        """What `Cut.patch` gives for each."""
        table = np.empty((len(cuts), 5, size, 2), np.int32)
        for entry, ((x, y), spacing, fill, _) in zip(table, cuts, strict=True):
            entry[:2] = taps(y, spacing, size, self._frame.shape[0], 1)
            entry[2:4] = taps(x, spacing, size, self._frame.shape[1], 1)
            entry[4, :3, 0] = fill
        rows, downs, columns, acrosses, fills = self._network.upload(table).unbind(1)
        fills = fills[:, None, None, :3, 0]
        # The axes are patch, row, upper or lower, column, left or right, and colour.
        corners = self._frame[rows[:, :, :, None, None], columns[:, None, None]]
        weights = downs[:, :, :, None, None, None] * acrosses[:, None, None, :, :, None]
        changes = ((corners - fills[:, None, None]) * weights).sum((2, 4), dtype=torch.int32)
        patches = fills + _rounded(changes, 2 * WEIGHT_BITS)
        for index in (index for index, cut in enumerate(cuts) if cut.greyed):
            blue, green, red = map(torch.mul, patches[index].unbind(2), _LUMA)
            patches[index] = _rounded(blue + green + red, _LUMA_BITS)[:, :, None]
        return patches


def _rounded(values: Tensor, bits: int) -> Tensor:
    return (values + (1 << bits - 1)) >> bits
