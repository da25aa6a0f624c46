"""The box type that every algorithm shares."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from tiercel.errors import BoxError, SettingError

_LARGEST_IN_FRAMES = 16
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)"
_SEPARATORS = r"[\s,;:|x()\[\]]*"


class Box(NamedTuple):
    """An upright rectangle in pixels; `x` and `y` are its top-left corner, counted from 0."""

    x: float
    y: float
    width: float
    height: float

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    def overlap(self, other: "Box") -> float:
        """The area that the two share."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0.0) * max(height, 0.0)

    def iou(self, other: "Box") -> float:
        """Intersection over union; 0 if either is empty."""
        shared = self.overlap(other)
        return shared and shared / (self.area + other.area - shared)

    @classmethod
    def checked(cls, numbers: Iterable[float], frame_width: int, frame_height: int) -> "Box":
        """A box that can be tracked in a frame of that size, or `BoxError` with the reason."""
        try:
            box = cls(*map(float, numbers))
        except (TypeError, ValueError, OverflowError):
            raise BoxError(f"a box is x, y, width and height, not {numbers!r}") from None
        name, frame = f"the box {box.as_text()}", f"the {frame_width}x{frame_height} frame"
        if not all(map(math.isfinite, box)):
            raise BoxError(f"{name} is not finite")
        if box.width <= 0 or box.height <= 0:
            raise BoxError(f"{name} is empty: its width and height must be above 0")
        if not box.overlap(cls(0, 0, frame_width, frame_height)):
            raise BoxError(f"{name} lies wholly outside {frame}")
        if max(box.width, box.height) > _LARGEST_IN_FRAMES * max(frame_width, frame_height):
            raise BoxError(f"{name} is over {_LARGEST_IN_FRAMES} times as large as {frame}")
        return box

    def as_text(self) -> str:
        return ",".join(f"{round(value, 2):g}" for value in self)


def boxes_in_setting(name: str, text: str) -> list[Box]:
    """Read "x,y,w,h; x,y,w,h", whatever the separators and brackets."""
    numbers = [float(each) for each in re.findall(_NUMBER, text)]
    if not len(numbers) % 4 and re.fullmatch(_SEPARATORS, re.sub(_NUMBER, "", text)):
        boxes = [Box(*numbers[first : first + 4]) for first in range(0, len(numbers), 4)]
        if all(box.width > 0 and box.height > 0 for box in boxes):
            return boxes
    raise SettingError(
        f"{name} must be rectangles such as '10,20,100,50; 0,0,64,16' "
        f"(x, y, then a width and height above 0), not {text!r}"
    )
