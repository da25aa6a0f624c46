"""One thing to track, cut from a photograph at the network's scale, and views of it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.image import Image
from tiercel.tracking.patches import context_side, greyed
from training.camera import degraded, relit
from training.photos import Instance

_SURROUNDINGS = 3.2  # templates across what is kept of the photograph
_PART_CHANCE = 0.25
_KNOTS = 7  # along each side of the grid that bends a view


@dataclass(frozen=True)
class Subject:
    """An object or a part of one, in the middle of `image`."""

    image: Image
    mask: Image
    fill: tuple[float, ...]  # the colour beyond the photograph
    category: int
    separable: bool  # the mask follows its outline, so it can be pasted elsewhere

    @classmethod
    def of(cls, rng: np.random.Generator, instance: Instance, template_size: int) -> "Subject":
        part = rng.random() < _PART_CHANCE and min(instance.box[2:]) > 40
        box = _part_of(rng, instance.box) if part else instance.box
        scale = template_size / context_side(box.width, box.height)
        side = round(_SURROUNDINGS * template_size)
        corner = np.array(box.center) - side / 2 / scale
        photo: cv2.typing.MatLike = instance.photo
        if scale < 0.5 and rng.random() < 0.6:  # the rest keep the aliasing of a large target
            photo = cv2.blur(photo, (2 * round(0.4 / scale) + 1,) * 2)
        fill = tuple(instance.photo[::16, ::16].mean(axis=(0, 1)))
        matrix = np.column_stack([scale * np.eye(2), (0.5 - corner) * scale - 0.5])
        image = cv2.warpAffine(photo, matrix, (side, side), borderValue=fill)

        mask = np.zeros((side, side), np.uint8)
        if instance.outline and not part:
            for polygon in instance.outline:
                points = np.round((polygon - corner) * scale - 0.5).astype(np.int32)
                cv2.fillPoly(mask, [points], (255,))
        else:
            across = np.abs(np.arange(side) + 0.5 - side / 2) * 2 / scale
            power = rng.uniform(2, 4)  # from an ellipse to nearly a rectangle
            mask[(across / box.width) ** power + (across[:, None] / box.height) ** power < 1] = 255
        separable = part or bool(instance.outline)
        return cls(np.asarray(image, np.uint8), mask, fill, instance.category, separable)

    def template(self, rng: np.random.Generator, size: int, grey: bool) -> Image:
        """As on a first frame, in a box drawn with a little error."""
        center = size / 2 + rng.normal(0, 0.7, 2)
        image, _ = self.view(rng, size, center, change=0.1)
        image = degraded(rng, relit(rng, image, 0.3), 0.06)
        return greyed(image) if grey else image

    def view(
        self, rng: np.random.Generator, size: int, center: cv2.typing.MatLike, change: float
    ) -> tuple[Image, Image]:
        """An image and its mask with the subject near `center`: resized, turned and bent."""
        zoom, stretch, shear, turn = change * rng.normal(0, (0.17, 0.11, 0.08, 0.15))
        if change > 0.5 and rng.random() < 0.12:
            turn = rng.normal(0, 1.0)
        mirror = -1 if change > 0.5 and rng.random() < 0.2 else 1
        cos, sin = math.cos(turn), math.sin(turn)
        shape = np.array([[mirror * math.exp(stretch), shear], [0, math.exp(-stretch)]])
        backwards = math.exp(zoom) * shape @ np.array([[cos, -sin], [sin, cos]])

        bends = rng.normal(0, change * rng.uniform(0, 4.5), (_KNOTS, _KNOTS, 2))
        places = cv2.resize(bends.astype(np.float32), (size, size), interpolation=cv2.INTER_CUBIC)
        across, down = (np.arange(size, dtype=np.float32) + float(0.5 - each) for each in center)
        middle = (len(self.image) - 1) / 2
        x, y = (
            places[..., axis] + (middle + by_x * across) + (by_y * down)[:, None]
            for axis, (by_x, by_y) in enumerate(backwards.tolist())
        )
        image = cv2.remap(self.image, x, y, cv2.INTER_LINEAR, borderValue=self.fill)
        mask = cv2.remap(self.mask, x, y, cv2.INTER_LINEAR)
        return np.asarray(image, np.uint8), np.asarray(mask, np.uint8)


def _part_of(rng: np.random.Generator, box: Box) -> Box:
    """People track heads and wheels too, whose boxes no outline gives away."""
    side = min(box[2:]) * rng.uniform(0.35, 0.8)
    stretch = math.exp(rng.normal(0, 0.15))
    width, height = side / stretch, side * stretch
    across, down = rng.beta(3, 3), rng.beta(0.5, 1.5)
    return Box(
        box.x + across * (box.width - width), box.y + down * (box.height - height), width, height
    )
