"""Whether the segmenter can be believed on this frame."""

import enum


class SceneState(enum.Enum):
    """Masks and boxes are empty in every state but `STABLE`."""

    STABLE = 0
    LEARNING = 1
    LIGHTING_CHANGE = 2
    CAMERA_MOVING = 3
