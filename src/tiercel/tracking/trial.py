"""The small tasks on which an accelerator must agree with the CPU before it is trusted."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tiercel.executors.agreement import Tolerance
from tiercel.image import Image
from tiercel.tracking.batch import Batch
from tiercel.tracking.patches import mean_colour
from tiercel.tracking.pose import Pose
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.presets import PRESETS
from tiercel.tracking.searcher import Cut, Searcher
from tiercel.tracking.target import Filters

Results = dict[str, ArrayLike]

FILTER_TOLERANCES = {"poses": Tolerance(0.1), "responses": Tolerance(0.01)}
# Half precision, after some tens of layers.
NETWORK_TOLERANCES = {"maps": Tolerance(0.1, outliers=0.01), "spreads": Tolerance(relative=0.05)}

_BATCHES = 1, 3
_DEFAULT = PRESETS["default"]
_SMALL = replace(_DEFAULT, cells=156, scale=replace(_DEFAULT.scale, samples=5, cells=12))


def _frames() -> tuple[Image, Image]:
    """Blocks of colour, and the same a little to one side with some of them changed."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (2, 15, 19, 3), np.uint8)
    blocks[1] = np.where(rng.random((15, 19, 1)) < 0.3, blocks[1], blocks[0])
    first, second = blocks.repeat(5, 1).repeat(5, 2)
    return first[1:, 2:], second[:-1, :-2]


def try_filters(filters: Filters[PositionFilter]) -> Results:
    """Learn each frame in turn, and after each look at the second."""
    first, second = map(Batch, _frames())
    pose, poses, responses = Pose(44.3, 37.1, 29.4, 24.2, 0.1), [], []
    position, scale = filters.position(_SMALL, pose), filters.shape(_SMALL.scale, pose)
    position.centre_on(first, pose)
    scale.centre_on(first, pose.warped(1.04, 1.04))
    for batch, rate in (first, 1.0), (second, 0.3):
        position.learn(batch, rate)
        scale.learn(batch, rate)
        batch.run([])
        (match,) = second.run([position.locate(second, pose)])
        (likeness,) = second.run([scale.measure(second, pose.at(pose.x + 2, pose.y + 1))])
        poses.append(scale.reshaped(match.pose, 1.0))
        responses.append((match.response, match.colour, likeness))
    return {"poses": poses, "responses": responses}


def try_network(searcher: Searcher) -> Results:
    """Three searches, one over the frame's edge: the first alone, then all in one batch."""
    first, second = map(Batch, _frames())
    size, fill = searcher.network.constants.template_size, mean_colour(first.frame)
    cuts = [Cut(center, 40 / size, fill) for center in ((45, 37), (30.5, 40.2), (80, 9))]
    kernels = [searcher.template(cut.patch(first.pixels, size)) for cut in cuts]
    searches, maps = list(zip(cuts, kernels, strict=True)), []
    for count in _BATCHES:
        works = [searcher.search(second, *searches[at % len(searches)]) for at in range(count)]
        maps += [each for pair in second.run(works)[-len(searches) :] for each in pair]
    spreads = [np.sqrt(np.mean(np.square(each, dtype=float))) + 1e-6 for each in maps]
    scaled = [each.ravel() / spread for each, spread in zip(maps, spreads, strict=True)]
    return {"maps": np.concatenate(scaled), "spreads": spreads}
