"""The box type that every algorithm shares."""

from typing import NamedTuple


class Box(NamedTuple):
    """An upright rectangle in pixels; `x` and `y` are its top-left corner, counted from 0."""

    x: float
    y: float
    width: float
    height: float

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2
