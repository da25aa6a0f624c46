"""A calibrated camera, as sensor_msgs/CameraInfo and calibration files describe it."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiercel.errors import FrameError, SettingError
from tiercel.frames.calibration_files import (
    IDENTITY,
    calibration_text,
    projection_of,
    read_calibration,
)
from tiercel.frames.lenses import COEFFICIENTS, fisheye_rays, pinhole_rays, radial_tangential_rays
from tiercel.settings import refuse_unknown

_OFF_CENTRE = 0.15  # of the image, where a file gives no size to compare with
# Far beyond any lens, and yet the arithmetic on them stays finite.
_LARGEST, _SHORTEST_FOCAL = 1e9, 1e-3
_PLUMB_BOB_ALIASES = ("", "brown conrady")  # the latter is the RealSense recorder's


@dataclass(frozen=True)
class Camera:
    """Matrices are flat and row-major. An empty `d` means no distortion; a size of 0 is unknown."""

    width: int
    height: int
    distortion_model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    r: tuple[float, ...]
    p: tuple[float, ...]

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> "Camera":
        """Read a ROS or OpenCV calibration file, or ORB-SLAM's settings."""
        try:
            return cls(**read_calibration(path)).checked()
        except SettingError as error:
            raise SettingError(f"calibration {path}: {error}") from None

    @classmethod
    def from_info(cls, info: Any) -> "Camera":
        """From a ROS 1 or ROS 2 CameraInfo, for the images as binned and cropped."""
        names = "dkrp" if hasattr(info, "k") else "DKRP"
        d, k, r, p = (tuple(map(float, getattr(info, name))) for name in names)
        roi, across, down = info.roi, info.binning_x or 1, info.binning_y or 1
        if k[0] and (roi.x_offset, roi.y_offset, across, down) != (0, 0, 1, 1):
            # Binning scales from a pixel's corner, and a calibration counts from its centre.
            binned: list[list[float]] = [
                [1 / across, 0, (0.5 - roi.x_offset) / across - 0.5],
                [0, 1 / down, (0.5 - roi.y_offset) / down - 0.5],
                [0, 0, 1],
            ]
            k, p = (tuple(np.dot(binned, np.reshape(m, (3, -1))).ravel().tolist()) for m in (k, p))
        size = (roi.width or info.width) // across, (roi.height or info.height) // down
        return cls(*size, info.distortion_model, d, k, r, p)

    @classmethod
    def pinhole(cls, width: int, height: int, focal: float) -> "Camera":
        """A camera with no distortion, whose axis passes through the middle of the image."""
        k = (float(focal), 0.0, (width - 1) / 2, 0.0, float(focal), (height - 1) / 2, 0.0, 0.0, 1.0)
        return cls(width, height, "plumb_bob", (), k, IDENTITY, projection_of(k)).checked()

    def as_yaml(self) -> str:
        """As the ROS `camera_calibration` tool writes it."""
        return calibration_text(
            self.width, self.height, self.distortion_model, self.d, self.k, self.r, self.p
        )

    @property
    def focal(self) -> float:
        """In pixels."""
        return (self.k[0] + self.k[4]) / 2

    def rectified(self) -> "Camera":
        """The camera of the rectified images: P is its matrix, and nothing is distorted."""
        k = (*self.p[0:3], *self.p[4:7], *self.p[8:11])
        if not k[0] > 0 and self.k[0] > 0:
            raise SettingError("the images are rectified, but the calibration's P is zero")
        return replace(self, distortion_model="plumb_bob", d=(), k=k, r=IDENTITY)

    def checked(self) -> "Camera":
        """This camera, if it can be used."""
        self._lens()
        return self

    def check_size(self, width: int, height: int) -> None:
        if self.width or self.height:
            if (self.width, self.height) != (width, height):
                raise FrameError(
                    f"the calibration is for {self.width}x{self.height} images, "
                    f"but they are {width}x{height}"
                )
        elif max(abs(self.k[2] / width - 0.5), abs(self.k[5] / height - 0.5)) > _OFF_CENTRE:
            raise FrameError(
                f"the calibration has no size, and its centre ({self.k[2]:.0f}, {self.k[5]:.0f}) "
                f"is far from that of these {width}x{height} images: if it is theirs all the "
                "same, add Camera.width and Camera.height"
            )

    def bearings(self, pixels: ArrayLike) -> NDArray[np.float64]:
        """Unit vectors (x right, y down, z forward) through pixels, whose centres are whole."""
        model, d = self._lens()
        k = self.k
        points = (np.asarray(pixels, np.float64).reshape(-1, 2) - (k[2], k[5])) / (k[0], k[4])
        if not d or not len(points):
            return pinhole_rays(points)
        return (fisheye_rays if model == "equidistant" else radial_tangential_rays)(points, d)

    def _lens(self) -> tuple[str, tuple[float, ...]]:
        """The model, and as many coefficients as it takes; none for a pinhole."""
        if len(self.k) != len(IDENTITY):
            raise SettingError(f"K must have 9 numbers in one flat sequence, not {len(self.k)}")
        if not all(abs(number) <= _LARGEST for number in (*self.k, *self.d)):
            raise SettingError(
                f"the calibration has numbers that are not finite, or over {_LARGEST:g}"
            )
        if min(self.k[0], self.k[4]) < _SHORTEST_FOCAL:
            raise SettingError("the camera is uncalibrated: K has no positive focal length")
        name = self.distortion_model.strip().lower()
        model = "plumb_bob" if name in _PLUMB_BOB_ALIASES else name
        refuse_unknown([model], COEFFICIENTS, "distortion model")
        # A fisheye whose coefficients are all zero is still a fisheye.
        if not any(self.d) and not (self.d and model == "equidistant"):
            return model, ()
        # Some drivers pad D with zeros.
        for count in COEFFICIENTS[model]:
            if len(self.d) >= count and not any(self.d[count:]):
                return model, self.d[:count]
        wanted = " or ".join(map(str, COEFFICIENTS[model]))
        raise SettingError(f"{model} has {wanted} distortion coefficients, not {len(self.d)}")
