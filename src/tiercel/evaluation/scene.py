"""A rendered room with known truth: masks, boxes and camera poses for every frame.

The world is in metres, in optical axes (x right, y down, z forward), with the floor at y = 0.
Three robots enter it. Number 1 passes behind the pillar, which hides it for about a second.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.evaluation import scene_textures as textures
from tiercel.evaluation.scene_geometry import Floats, Quad, View, block, cast_shadows
from tiercel.image import Image, check_size

_FRAMES = 300
_HALF_WIDTH, _WALL_HEIGHT, _NEAR, _FAR = 3.4, 3.4, 1.6, 7.0
_NOISE_SIGMA = 1.5
_NOISE_OFFSETS = 1 << 18
_SHADOW = 127


@dataclass(frozen=True)
class SceneFrame:
    """A picture and its truth."""

    image: Image
    mask: Image  # 255 on moving objects, 127 on their shadows
    boxes: dict[int, Box]  # the visible part of each object, by id
    rotation: Floats  # camera to world
    position: Floats


@dataclass(frozen=True)
class _Body:
    """Blocks that move as one. Id 0 is furniture."""

    id: int
    blocks: list[list[Quad]]
    path: Callable[[float], tuple[float, float, float]]

    def solids(self, time: float) -> list[Floats]:
        return [
            np.concatenate([quad.corners for quad in quads]) + self.path(time)
            for quads in self.blocks
        ]

    def draw(self, picture: Image, labels: Image, view: View, time: float) -> None:
        relative = replace(view, position=view.position - self.path(time))
        for quads in self.blocks:
            for quad in quads:
                quad.draw(picture, relative, labels, self.id)


class RenderedScene:
    """Ten seconds of video; the camera rests, then slides sideways. Frames come in any order."""

    rate = 30.0
    moves_from = 200

    def __init__(self, width: int = 640, height: int = 480, seed: int = 0) -> None:
        check_size(width, height)
        self.width, self.height, self._seed = width, height, seed
        focal = 0.85 * max(width, height * 4 / 3)  # other shapes are crops of the 4:3 view
        self.camera_matrix: Floats = np.array(
            [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]
        )
        rng = np.random.default_rng(seed)
        self._room = _room(rng)
        self._bodies = _bodies_far_to_near(rng)
        self._room_at_rest = self._draw_room(self._view(0))
        noise = rng.standard_normal(height * width * 3 + _NOISE_OFFSETS, np.float32)
        self._noise = np.round(noise * _NOISE_SIGMA).astype(np.int8)

    def __len__(self) -> int:
        return _FRAMES

    def render(self, index: int) -> SceneFrame:
        if not 0 <= index < _FRAMES:
            raise IndexError(f"the scene has frames 0 to {_FRAMES - 1}, not {index}")
        view, time = self._view(index), index / self.rate
        picture = self._room_at_rest.copy() if index < self.moves_from else self._draw_room(view)
        robots = [body for body in self._bodies if body.id]
        shade = cast_shadows(picture, view, (s for robot in robots for s in robot.solids(time)))
        labels = (shade > 127) * np.uint8(_SHADOW)
        for body in self._bodies:
            body.draw(picture, labels, view, time)

        boxes = {}
        mask = labels.copy()
        for robot_id in sorted(robot.id for robot in robots):
            if (visible := labels == robot_id).any():
                boxes[robot_id] = Box(*map(float, cv2.boundingRect(visible.view(np.uint8))))
                mask[visible] = 255
        return SceneFrame(self._expose(picture, index), mask, boxes, view.rotation, view.position)

    def _view(self, index: int) -> View:
        moving_for = max(0, index - self.moves_from + 1) / self.rate
        travel = 0.36 * (moving_for - 0.2 * (1 - math.exp(-moving_for / 0.2)))  # a soft start
        pitch = cv2.Rodrigues(np.array([math.radians(-14), 0, 0]))[0]
        yaw = cv2.Rodrigues(np.array([0, 0.06 * travel, 0]))[0]
        position = np.array([-travel, -1.7 - 0.05 * travel, 0.2 * travel])
        return View(self.camera_matrix, np.asarray(yaw @ pitch, np.float64), position)

    def _draw_room(self, view: View) -> Image:
        picture = np.full((self.height, self.width, 4), 120, np.uint8)
        for quad in self._room:
            quad.draw(picture, view)
        return picture

    def _expose(self, picture: Image, index: int) -> Image:
        image = cv2.cvtColor(picture, cv2.COLOR_BGRA2BGR)
        offset = np.random.default_rng([self._seed, index]).integers(_NOISE_OFFSETS)
        noise = self._noise[offset : offset + image.size].reshape(image.shape)
        return np.asarray(cv2.add(image, noise, dtype=cv2.CV_8U), np.uint8)


def _room(rng: np.random.Generator) -> list[Quad]:
    """All that no robot ever passes behind, in drawing order."""
    left, top, width, depth = -_HALF_WIDTH, -_WALL_HEIGHT, 2 * _HALF_WIDTH, _FAR - _NEAR
    wall, down = partial(textures.wall, rng, height=_WALL_HEIGHT), (0, _WALL_HEIGHT, 0)
    bookcase, wood = partial(textures.bookcase, rng), partial(textures.wood, rng)
    return [
        *_floor_strips(textures.floor(rng, width, depth)),
        Quad((left, top, _FAR), (width, 0, 0), down, wall(width), 1.0),
        Quad((left, top, _NEAR), (0, 0, depth), down, wall(depth), 0.82),
        Quad((-left, top, _FAR), (0, 0, -depth), down, wall(depth), 0.9),
        *block((-2.1, 0, _FAR - 0.2), (1.9, 1.25, 0.4), bookcase, wood),
        *block((-0.1, 0, _FAR - 0.2), (1.3, 0.85, 0.4), bookcase, wood),
        *block((2.6, 0, _FAR - 0.2), (1.2, 1.25, 0.4), bookcase, wood),
    ]


def _floor_strips(texture: Image) -> list[Quad]:
    """Far boards need a coarser texture than near ones. The strips overlap to hide their edges."""
    scale = textures.PIXELS_PER_METRE
    strips = []
    for far, near in ((_FAR, 5.0), (5.2, 3.6), (3.7, 2.6), (2.7, _NEAR)):
        rows = texture[round((_FAR - far) * scale) : round((_FAR - near) * scale)]
        across, towards = (2 * _HALF_WIDTH, 0, 0), (0, 0, near - far)
        strips.append(Quad((-_HALF_WIDTH, 0, far), across, towards, rows, 1.0))
    return strips


def _bodies_far_to_near(rng: np.random.Generator) -> list[_Body]:
    """Each keeps to a depth of its own, so one drawing order is right for every frame."""

    def part(
        lift: float, size: tuple[float, float, float], color: textures.Color, eyes: bool = False
    ) -> list[Quad]:
        casing = partial(textures.casing, rng, color=color)
        front = partial(textures.face, rng, color=color) if eyes else casing
        return block((0, -lift, 0), size, front, casing)

    blue, green, violet, dark = (200, 110, 30), (80, 160, 40), (170, 60, 150), textures.INK
    porter = [
        part(0, (0.34, 0.1, 0.26), dark),
        part(0.1, (0.4, 0.55, 0.3), blue),
        part(0.65, (0.32, 0.26, 0.24), blue, eyes=True),
    ]
    rover = [part(0, (0.54, 0.1, 0.34), dark), part(0.1, (0.48, 0.3, 0.3), green, eyes=True)]
    drone = [part(0, (0.34, 0.22, 0.26), violet, eyes=True), part(0.22, (0.46, 0.04, 0.3), dark)]
    brick = partial(textures.pillar, rng)
    pillar = [block((0, 0, 0), (0.86, _WALL_HEIGHT, 0.4), brick, brick)]
    return [
        _Body(1, porter, lambda t: (3.95 - 0.7 * t, 0, 5.0)),
        _Body(0, pillar, lambda t: (0.95, 0, 4.1)),
        _Body(3, drone, lambda t: (0.45 * t - 3.9, 0.07 * math.sin(2 * t) - 1.3, 3.5)),
        _Body(2, rover, lambda t: (0.5 * t - 2.9, 0, 2.85 + 0.15 * math.sin(0.9 * t))),
    ]
