"""Draws textured rectangles in 3D: each one reaches the picture by a single homography."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiercel.image import Image

Floats = NDArray[np.float64]
Region = tuple[slice, slice]
Painter = Callable[[float, float], Image]

_SHADOW_BRIGHTNESS = 0.74
_SUNLIGHT = np.array([0.6, 1.0, -0.4])
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class View:
    """A pinhole camera, with its camera-to-world pose."""

    camera_matrix: Floats
    rotation: Floats
    position: Floats

    def homogeneous(self, points: Floats) -> Floats:
        return (points - self.position) @ self.rotation @ self.camera_matrix.T

    def project(self, points: Floats) -> Floats:
        rays = self.homogeneous(points)
        return rays[:, :2] / rays[:, 2:]


class Quad:
    """A one-sided rectangle: its texture's top-left corner, and the two edges that leave it."""

    def __init__(
        self, origin: ArrayLike, across: ArrayLike, down: ArrayLike, texture: Image, light: float
    ) -> None:
        edges = np.array([across, down], float)
        self.corners: Floats = (
            np.asarray(origin) + np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) @ edges
        )
        self._normal = np.cross(edges[1], edges[0])
        self._texture = cv2.cvtColor(cv2.convertScaleAbs(texture, alpha=light), cv2.COLOR_BGR2BGRA)
        self._reductions: dict[tuple[int, int], Image] = {}

    def draw(self, picture: Image, view: View, labels: Image | None = None, label: int = 0) -> None:
        """Paint over the BGRA `picture`, and write `label` wherever this quad covers it."""
        if self._normal @ (view.position - self.corners[0]) <= 0:
            return
        rays = view.homogeneous(self.corners)
        outline = rays[:, :2] / rays[:, 2:]
        if (region := _region(outline, picture)) is None:
            return
        texture = self._reduced(outline)
        right = (rays[1] - rays[0]) / texture.shape[1]
        down = (rays[2] - rays[0]) / texture.shape[0]
        homography = np.column_stack([right, down, rays[0] + (right + down) / 2])
        homography[:2] -= np.outer((region[1].start, region[0].start), homography[2])
        behind = picture[region]
        # Outside the texture all four channels fade to zero, which gives smooth edges.
        layer = cv2.warpPerspective(texture, homography, (behind.shape[1], behind.shape[0]))
        cover = cv2.extractChannel(layer, 3)
        clear = cv2.merge([cv2.bitwise_not(cover)] * 4)
        cv2.add(layer, cv2.multiply(behind, clear, scale=1 / 255), dst=behind)
        if labels is not None:
            labels[region][cover > 120] = label  # under half, so that two faces leave no seam

    def _reduced(self, outline: Floats) -> Image:
        """The texture at about its size in the picture, so that it does not shimmer."""
        edges = np.linalg.norm(outline[[1, 3, 2, 3]] - outline[[0, 2, 0, 1]], axis=1)
        lengths = np.maximum(edges.reshape(2, 2).mean(axis=1), 2)
        half_octaves = 2 ** (np.round(2 * np.log2(lengths)) / 2)
        width, height = np.minimum(half_octaves, self._texture.shape[1::-1]).astype(int).tolist()
        if (width, height) not in self._reductions:
            reduced = cv2.resize(self._texture, (width, height), interpolation=cv2.INTER_AREA)
            self._reductions[width, height] = np.asarray(reduced, np.uint8)
        return self._reductions[width, height]


def block(
    base: tuple[float, float, float],
    size: tuple[float, float, float],
    front: Painter,
    rest: Painter,
) -> list[Quad]:
    """The front, sides and top of an upright box, given the centre of its underside."""
    width, height, depth = size
    left, top, near = base[0] - width / 2, base[1] - height, base[2] - depth / 2
    right, far, down = left + width, near + depth, (0, height, 0)
    return [
        Quad((left, top, far), (0, 0, -depth), down, rest(depth, height), 1.05),
        Quad((right, top, near), (0, 0, depth), down, rest(depth, height), 0.7),
        Quad((left, top, far), (width, 0, 0), (0, 0, -depth), rest(width, depth), 1.15),
        Quad((left, top, near), (width, 0, 0), down, front(width, height), 0.92),
    ]


def cast_shadows(picture: Image, view: View, solids: Iterable[Floats]) -> Image:
    """Darken the floor (y = 0) under convex solids, given by their corners; return the shade."""
    shade = np.zeros(picture.shape[:2], np.uint8)
    for corners in solids:
        outline = view.project(corners - corners[:, 1:2] * _SUNLIGHT)
        hull = cv2.convexHull(np.round(outline * 2**_SUBPIXEL_BITS).astype(np.int32))
        cv2.fillConvexPoly(shade, hull, (255,), cv2.LINE_AA, _SUBPIXEL_BITS)
    x, y, width, height = cv2.boundingRect(shade)
    if width:
        region = np.s_[y : y + height, x : x + width]
        floor = picture[region]
        lost = (1 - _SHADOW_BRIGHTNESS) / 255
        cv2.subtract(floor, cv2.multiply(floor, cv2.merge([shade[region]] * 4), scale=lost), floor)
    return shade


def _region(outline: Floats, picture: Image) -> Region | None:
    size = picture.shape[1::-1]
    left, top = np.clip(outline.min(axis=0) - 2, 0, size).astype(int)
    right, bottom = np.clip(outline.max(axis=0) + 3, 0, size).astype(int)
    return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None
