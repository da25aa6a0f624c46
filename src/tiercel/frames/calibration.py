"""A camera's calibration, as sensor_msgs/CameraInfo and ROS calibration files hold it."""

import difflib
import math
import os
from dataclasses import dataclass
from typing import Any

import yaml

from tiercel.errors import SettingError
from tiercel.image import MAX_SIDE
from tiercel.settings import Declaration, refuse_unknown, user_path

_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_SIDE = Declaration(1, "Pixels along one side.", 1, MAX_SIDE)
_KEYS = (
    *("image_width", "image_height", "camera_name", "camera_matrix", "distortion_model"),
    *("distortion_coefficients", "rectification_matrix", "projection_matrix"),
)
COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}


@dataclass(frozen=True)
class Calibration:
    """Matrices are flat and row-major. An empty `d` means no distortion."""

    width: int
    height: int
    distortion_model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    r: tuple[float, ...]
    p: tuple[float, ...]

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> "Calibration":
        """Read a file as the ROS `camera_calibration` tool writes it."""
        try:
            return cls._from_fields(yaml.safe_load(user_path(path).read_bytes()))
        except OSError as error:
            raise SettingError(f"cannot read calibration {path}: {error.strerror}") from None
        except yaml.YAMLError as error:
            reason = " ".join(str(error).split())
            raise SettingError(f"calibration {path} is not valid YAML: {reason}") from None
        except ValueError as error:
            raise SettingError(f"calibration {path}: {error}") from None

    @classmethod
    def _from_fields(cls, fields: Any) -> "Calibration":
        for key in ("image_width", "image_height", "camera_matrix"):
            if not isinstance(fields, dict) or fields.get(key) is None:
                raise SettingError(f"{key} is missing; expected a ROS camera calibration file")
        for key in fields.keys() - _KEYS:
            if difflib.get_close_matches(str(key).lower(), _KEYS, cutoff=0.8):
                refuse_unknown([key], _KEYS, "key")
        k = _numbers(fields, "camera_matrix", (9,))
        if min(k[0], k[4]) <= 0:
            raise SettingError("camera_matrix has no positive focal length; calibrate the camera")
        model = str(fields.get("distortion_model") or "plumb_bob")
        refuse_unknown([model], COEFFICIENTS, "distortion model")
        counts = (0, *COEFFICIENTS[model])
        unrectified = (*k[0:3], 0.0, *k[3:6], 0.0, *k[6:9], 0.0)
        return cls(
            width=_SIDE.check("image_width", fields["image_width"]),
            height=_SIDE.check("image_height", fields["image_height"]),
            distortion_model=model,
            d=_numbers(fields, "distortion_coefficients", counts),
            k=k,
            r=_numbers(fields, "rectification_matrix", (9,), _IDENTITY),
            p=_numbers(fields, "projection_matrix", (12,), unrectified),
        )


def _numbers(
    fields: dict[str, Any], key: str, counts: tuple[int, ...], default: tuple[float, ...] = ()
) -> tuple[float, ...]:
    if (entry := fields.get(key)) is None:
        return default
    values = entry.get("data") if isinstance(entry, dict) else entry
    try:
        numbers = tuple(map(float, values)) if isinstance(values, list) else None
    except (TypeError, ValueError, OverflowError):
        numbers = None
    if numbers is None or not all(map(math.isfinite, numbers)):
        raise SettingError(f"{key} must have a list of finite numbers under 'data'")
    if len(numbers) not in counts:
        wanted = " or ".join(map(str, counts))
        raise SettingError(f"{key} must have {wanted} numbers, not {len(numbers)}")
    return numbers
