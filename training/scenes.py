"""Search images: one subject in its own photograph, with others pasted over it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.image import Image
from tiercel.tracking.patches import greyed
from training.camera import degraded, relit
from training.subjects import Subject

_MARGIN = 28  # pixels between a subject's centre and the edge; the score map ends there
_VIEW = 128  # pixels across the view of a pasted subject
_TRIES = 3
_LEAST_VISIBLE = 0.35  # of its area: with less, a subject counts as absent


class Scene(NamedTuple):
    """Each subject is a target in turn, and a distractor or an occluder to the others."""

    image: Image
    boxes: list[Box | None]  # hidden parts included; None for a subject out of sight


def compose(rng: np.random.Generator, subjects: Sequence[Subject], size: int, grey: bool) -> Scene:
    """The first of `subjects` brings the background."""
    # The canvas has a border, so that the box of a subject which crosses the edge is whole.
    border = _VIEW // 2 - _MARGIN
    side = size + 2 * border
    corners = _corners(rng, len(subjects), side - _VIEW)
    canvas, host_mask = subjects[0].view(rng, side, corners[0] + _VIEW / 2, change=1.0)
    canvas = relit(rng, canvas, 0.4)
    owners = (host_mask > 127).astype(np.uint8)
    outlines = [(cv2.boundingRect(owners), np.count_nonzero(owners))]
    for number, (left, top) in enumerate(corners[1:], 2):
        center = _VIEW / 2 + rng.uniform(-0.5, 0.5, 2)
        image, mask = subjects[number - 1].view(rng, _VIEW, center, change=1.0)
        area = np.s_[top : top + _VIEW, left : left + _VIEW]
        alpha = cv2.GaussianBlur(mask.astype(np.float32) / 255, (5, 5), rng.uniform(0.5, 1.5))
        canvas[area] = cv2.blendLinear(relit(rng, image, 0.4), canvas[area], alpha, 1 - alpha)
        solid = mask > 127
        owners[area][solid] = number
        x, y, width, height = cv2.boundingRect(solid.view(np.uint8))
        outlines.append(((x + left, y + top, width, height), np.count_nonzero(solid)))

    inside = np.s_[border:-border, border:-border]
    boxes = [
        Box(x - border, y - border, width, height)
        if np.count_nonzero(owners[inside] == number) > _LEAST_VISIBLE * pixels
        else None
        for number, ((x, y, width, height), pixels) in enumerate(outlines, 1)
    ]
    image = degraded(rng, relit(rng, canvas[inside], 0.6), 0.15)
    return Scene(greyed(image) if grey else image, boxes)


def _corners(rng: np.random.Generator, count: int, highest: int) -> NDArray[np.int64]:
    """The most spread out of a few random layouts: otherwise most subjects would overlap."""
    layouts = rng.integers(0, highest + 1, (_TRIES, count, 2))
    gaps = np.linalg.norm(layouts - np.roll(layouts, 1, axis=1), axis=2)
    return np.asarray(layouts[gaps.min(axis=1).argmax()])
