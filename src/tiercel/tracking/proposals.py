"""Ask a SiamRPN++ network where one target is, and rank its answers by pysot's rules."""

from typing import NamedTuple

import numpy as np

from tiercel.tracking.batch import Batch
from tiercel.tracking.patches import context_side, greyed, mean_colour, resample
from tiercel.tracking.pose import Pose
from tiercel.tracking.searcher import Cut, Searcher
from tiercel.tracking.steps import Floats

_LARGEST_LOG = 8.0  # keeps the sizes that any network proposes finite and above 0


class Proposals(NamedTuple):
    """One box for each anchor in each cell, in the frame's pixels."""

    boxes: Floats  # rows of the centres' x and y, the widths and the heights
    scores: Floats  # from 0 to 1
    penalties: Floats  # 1 for the size and shape that were expected, less for a change
    nearness: Floats  # 1 for the middle cell, 0 at the edge

    def best(self, scores: Floats, window: float) -> int:
        """`window` is the weight of being near the middle."""
        return int(((1 - window) * self.penalties * scores + window * self.nearness).argmax())

    def pose(self, index: int) -> Pose:
        return Pose(*self.boxes[:, index].tolist())


class Proposer:
    """The shared network, with the kernels of one target's first look."""

    def __init__(self, searcher: Searcher, batch: Batch, pose: Pose) -> None:
        network = searcher.network
        self._searcher, self.constants = searcher, network.constants
        self._fill = mean_colour(batch.frame)
        self._began_grey = batch.frame.ndim == 2
        size = self.constants.template_size
        self._template = resample(batch.pixels, pose[:2], self._spacing(pose), size, self._fill)
        self._kernels = {self._began_grey: searcher.template(self._template)}
        side, anchors = network.map_size, np.array(self.constants.anchors, np.float32)
        line = self.constants.stride * (np.arange(side, dtype=np.float32) - side // 2)
        self._places = np.tile([np.tile(line, side), np.repeat(line, side)], len(anchors))
        self._anchors = np.repeat(anchors.T, side * side, axis=1)
        hann = np.hanning(side).astype(np.float32)
        self._nearness = np.tile(np.outer(hann, hann).ravel(), len(anchors))
        self._offset, self._stretch = np.zeros((2, 1), np.float32), np.ones((2, 1), np.float32)

    @property
    def nbytes(self) -> int:
        kernels = [array for each in self._kernels.values() for array in each.values()]
        arrays = *kernels, self._template, self._places, self._anchors, self._nearness
        return sum(array.nbytes for array in arrays)

    def correct(self, proposed: Pose, true: Pose) -> None:
        """From now on, draw every box as `true` is drawn round what was `proposed`."""
        self._offset[:, 0] = np.subtract(true[:2], proposed[:2]) / true[2:4]
        self._stretch[:, 0] = np.divide(true[2:4], proposed[2:4])

    async def propose(self, batch: Batch, pose: Pose) -> Proposals:
        """Search round `pose`."""
        spacing = self._spacing(pose)
        # If frames change between colour and grey, the network compares grey with grey.
        grey = self._began_grey or batch.pixels.grey
        if grey not in self._kernels:
            self._kernels[grey] = self._searcher.template(greyed(self._template))
        cut = Cut(pose[:2], spacing, self._fill, greyed=grey and not batch.pixels.grey)
        cls, loc = await self._searcher.search(batch, cut, self._kernels[grey])
        background, target = np.nan_to_num(cls).reshape(2, -1)
        shifts, growths = np.nan_to_num(loc).clip(-_LARGEST_LOG, _LARGEST_LOG).reshape(2, 2, -1)
        widths, heights = sizes = self._anchors * np.exp(growths) * (spacing * self._stretch)
        centres = (self._places + shifts * self._anchors) * spacing + self._offset * sizes
        centres += np.array([[pose.x], [pose.y]], np.float32)
        margins = (widths + heights) / 2
        zooms = np.sqrt((widths + margins) * (heights + margins)) / context_side(*pose[2:4])
        change = _change(zooms) * _change(widths / heights * (pose.height / pose.width))
        return Proposals(
            np.concatenate([centres, sizes]),
            0.5 + 0.5 * np.tanh(target / 2 - background / 2),  # softmax, which cannot overflow
            np.exp(-self.constants.penalty_k * (change - 1)),
            self._nearness,
        )

    def _spacing(self, pose: Pose) -> float:
        return context_side(pose.width, pose.height) / self.constants.template_size


def _change(ratios: Floats) -> Floats:
    return np.maximum(ratios, 1 / ratios)
