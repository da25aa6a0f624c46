"""Where a target, or a patch round it, lies in a frame."""

import math
from typing import NamedTuple

from tiercel.box import Box


class Pose(NamedTuple):
    """A rectangle round the centre (`x`, `y`), turned clockwise by `angle` radians."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0

    @property
    def box(self) -> Box:
        """The upright box round the inscribed ellipse: few targets fill their corners."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        width = math.hypot(self.width * cos, self.height * sin)
        height = math.hypot(self.width * sin, self.height * cos)
        return Box(self.x - width / 2, self.y - height / 2, width, height)

    def at(self, x: float, y: float) -> "Pose":
        return Pose(x, y, self.width, self.height, self.angle)

    def point(self, across: float, down: float) -> tuple[float, float]:
        """From its centre along its own axes, by shares of its width and height."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        across, down = across * self.width, down * self.height
        return self.x + across * cos - down * sin, self.y + across * sin + down * cos

    def warped(self, wider: float, taller: float, turn: float = 0.0) -> "Pose":
        return Pose(self.x, self.y, self.width * wider, self.height * taller, self.angle + turn)

    def towards(self, other: "Pose", moving: float, resizing: float) -> "Pose":
        """After those shares of the way to the other's place and to its size."""
        shares = moving, moving, resizing, resizing, 0.0
        return Pose(*(a + share * (b - a) for a, b, share in zip(self, other, shares, strict=True)))
