"""The size to which a frame is scaled for a network."""

from dataclasses import dataclass

from tiercel.errors import SettingError
from tiercel.image import MAX_SIDE, check_size
from tiercel.settings import refuse_unknown

MODES = ("stretch", "fit", "fit_rounded", "fit_turned")


@dataclass(frozen=True)
class Scaling:
    """Plain data, so that a detector on another machine can announce it.

    Every mode but `stretch` keeps the frame's shape. `fit` rounds the free side down, and
    `fit_rounded` to the nearest pixel. `fit_turned` swaps width and height for an upright frame.
    """

    width: int
    height: int
    mode: str

    def __post_init__(self) -> None:
        refuse_unknown([self.mode], MODES, "scaling")
        if not (0 < self.width <= MAX_SIDE and 0 < self.height <= MAX_SIDE):
            raise SettingError(
                f"an input must be 1 to {MAX_SIDE} pixels a side, not {self.width}x{self.height}"
            )

    def scaled_size(self, width: int, height: int) -> tuple[int, int]:
        """A size that this returns is left as it is, so a frame is never scaled twice."""
        check_size(width, height)
        across, down = self.width, self.height
        if self.mode == "stretch":
            return across, down
        if self.mode == "fit_turned":
            across, down = sorted((across, down), reverse=width >= height)
        if across * height <= down * width:
            return across, self._whole(height * across / width, beside=across)
        return self._whole(width * down / height, beside=down), down

    def _whole(self, side: float, beside: int) -> int:
        """Each family's makers round in their own way, and a pixel's difference moves scores."""
        nearest = self.mode == "fit_rounded" or (self.mode == "fit_turned" and side < beside)
        return max(round(side) if nearest else int(side), 1)
