"""Samples of a user's own video, on which to quantise a network. No labels are needed."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.errors import SourceError
from tiercel.image import Image
from tiercel.models.calibration import Pair
from tiercel.models.model import TrackingConstants
from tiercel.tracking.patches import context_side, cut_patch, mean_colour

T = TypeVar("T")

_TARGET_SHARE = 0.06, 0.45  # of the frame's shorter side
_MAX_ASPECT = 2.5
_MAX_SHIFT = 0.4  # of the template's side
_MAX_ZOOM = 1.15
_CANDIDATES = 4
_REUSED_FRAMES = 8
_LEAST_RANGE = 24  # grey levels
_GLIMPSE = 16  # pixels a side, in which a candidate's contrast is judged


def spread(frames: Iterable[Image], count: int, keep: Callable[[Image, Image], T]) -> list[T]:
    """`keep(frame before, frame)` at up to `count` places, spread over an input of any length."""
    kept: list[T] = []
    stride, earlier = 1, None
    for index, frame in enumerate(frames):
        if index % stride == 0:
            kept.append(keep(frame if earlier is None else earlier, frame))
            if len(kept) == 2 * count:
                kept, stride = kept[::2], 2 * stride
        earlier = frame
    places = np.linspace(0, len(kept) - 1, min(count, len(kept)))
    return [kept[round(place)] for place in places]


def patch_pairs(frames: Iterable[Image], constants: TrackingConstants, count: int) -> list[Pair]:
    """Made-up targets, each seen again a frame later. A short input gives several to a frame."""
    random = np.random.default_rng(0)
    template, search = constants.template_size, constants.search_size

    def cut(earlier: Image, later: Image) -> Pair:
        fill = mean_colour(earlier)
        box = _target(earlier, fill, random)
        shift = random.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2) * context_side(box.width, box.height)
        moved = _box(box.center + shift, np.array(box[2:]) * _MAX_ZOOM ** random.uniform(-1, 1))
        return (
            cut_patch(earlier, box, template, template, fill),
            cut_patch(later, moved, template, search, fill),
        )

    latest: deque[tuple[Image, Image]] = deque(maxlen=_REUSED_FRAMES)

    def keep(earlier: Image, later: Image) -> Pair:
        latest.append((earlier, later))
        return cut(earlier, later)

    pairs = spread(frames, count, keep)
    again = itertools.islice(itertools.cycle(latest), count - len(pairs))
    pairs += itertools.starmap(cut, again)
    if max((np.ptp(search, axis=(0, 1)).max() for _, search in pairs), default=255) < _LEAST_RANGE:
        raise SourceError("the input is blank: quantise on footage like that which will be tracked")
    return pairs


def _target(frame: Image, fill: Image, random: np.random.Generator) -> Box:
    """Of a few random boxes, the one with most contrast: nobody tracks a patch of sky."""
    extent = np.array(frame.shape[1::-1])

    def candidate() -> Box:
        side = extent.min() * np.exp(random.uniform(*np.log(_TARGET_SHARE)))
        size = side * np.sqrt(_MAX_ASPECT) ** (random.uniform(-1, 1) * np.array([1, -1]))
        return _box(random.uniform(0.1, 0.9, 2) * extent, size)

    def contrast(box: Box) -> float:
        return float(cut_patch(frame, box, 2 * _GLIMPSE, _GLIMPSE, fill).std(axis=(0, 1)).sum())

    return max((candidate() for _ in range(_CANDIDATES)), key=contrast)


def _box(center: NDArray[np.float64], size: NDArray[np.float64]) -> Box:
    return Box(*(center - size / 2).tolist(), *size.tolist())
