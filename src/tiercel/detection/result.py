"""What the detector finds."""

from dataclasses import dataclass

from tiercel.box import Box


@dataclass(frozen=True)
class Detection:
    """One object. Its box is in the frame's pixels, and lies within the frame."""

    box: Box
    label: str
    score: float
