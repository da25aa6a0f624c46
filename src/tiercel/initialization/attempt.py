"""What the initializer makes of a frame."""

import enum
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


class Reason(enum.Enum):
    """Why an attempt gave a map or none."""

    INITIALIZED = "initialized"
    FIRST_FRAME = "first_frame"
    FEW_FEATURES = "few_features"
    FEW_MATCHES = "few_matches"
    STILL_CAMERA = "still_camera"
    PURE_ROTATION = "pure_rotation"
    LITTLE_PARALLAX = "little_parallax"
    FEW_INLIERS = "few_inliers"
    AMBIGUOUS_PLANE = "ambiguous_plane"
    AMBIGUOUS_MOTION = "ambiguous_motion"
    UNCERTAIN = "uncertain"


@dataclass(frozen=True, eq=False)
class Map:
    """Two views and the points that both see: x_current = rotation @ x_reference + translation."""

    reference_index: int  # which added frame, from 0, is the first view
    rotation: NDArray[np.float64]
    translation: NDArray[np.float64]  # in the points' scale
    points: NDArray[np.float64]  # (N, 3), in the first view's optical frame; median depth 1
    pixels: NDArray[np.float32]  # (N, 2, 2): each point's x and y in the first and second view
    model: str  # "homography" if the scene is mostly one plane, or else "fundamental"


@dataclass(frozen=True, eq=False)
class Attempt:
    """The outcome for one frame. Its figures are 0 where it did not get as far as them."""

    map: Map | None
    reason: Reason
    explanation: str  # one line: the figures, and advice
    features: int
    reference_index: int  # the reference when this frame came; its own index if there was none
    parallax: float = 0.0  # degrees, which a quarter of the inliers exceed
    # (M, 2, 2): each match's x and y in the reference and in this frame
    matched_pixels: NDArray[np.float32] = field(
        default_factory=lambda: np.empty((0, 2, 2), np.float32)
    )
    # (M,): which matches fit the best pose or, for a still camera, have not moved
    inlier_mask: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))

    @property
    def matches(self) -> int:
        return len(self.matched_pixels)

    @property
    def inliers(self) -> int:
        return int(np.count_nonzero(self.inlier_mask))
