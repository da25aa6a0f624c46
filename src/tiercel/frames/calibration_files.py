"""The fields of a `Camera` in a ROS or OpenCV calibration, or in ORB-SLAM's settings."""

import difflib
import math
import os
import re
from collections import Counter
from typing import Any

import yaml

from tiercel.errors import SettingError
from tiercel.image import MAX_SIDE
from tiercel.settings import Declaration, refuse_unknown, user_path

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)

_MAX_BYTES = 1 << 20
_SIDE = Declaration(1, "Pixels along one side.", 1, MAX_SIDE)
_NUMBER = Declaration(0.0, "Any finite number.")
_KEYS = (
    *("image_width", "image_height", "camera_name", "camera_matrix", "distortion_model"),
    *("distortion_coefficients", "rectification_matrix", "projection_matrix"),
)
# ORB-SLAM's files are OpenCV's dialect, and often no valid YAML, so they are read by the line.
_ORB_SLAM_LINE = re.compile(r"^[ \t]*camera1?\.(\w+)[ \t]*:([^#\n]*)", re.IGNORECASE | re.MULTILINE)
_RATIONAL = "k4", "k5", "k6"
_ORB_SLAM_LENSES = {
    "pinhole": ("plumb_bob", ("k1", "k2", "p1", "p2", "k3")),
    "kannalabrandt8": ("equidistant", ("k1", "k2", "k3", "k4")),
    "rectified": ("plumb_bob", ()),
}


def projection_of(k: tuple[float, ...]) -> tuple[float, ...]:
    return (*k[0:3], 0.0, *k[3:6], 0.0, *k[6:9], 0.0)


def calibration_text(width: int, height: int, model: str, *dkrp: tuple[float, ...]) -> str:
    d, k, r, p = (
        {"rows": rows, "cols": len(numbers) // rows, "data": list(numbers)}
        for rows, numbers in zip((1, 3, 3, 3), dkrp, strict=True)
    )
    fields = dict(zip(_KEYS, (width, height, "camera", k, model, d, r, p), strict=True))
    return yaml.safe_dump(fields, default_flow_style=None, sort_keys=False)


def read_calibration(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with user_path(path).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise SettingError("it is over 1 MB, so it is no calibration")
        text = "\n".join(content.decode("utf-8-sig", errors="replace").splitlines())
        if lines := _ORB_SLAM_LINE.findall(text):
            return _from_orb_slam(lines)
        for key, count in Counter(re.findall(r"^(\w+):", text.lower(), re.MULTILINE)).items():
            if count > 1 and key in _KEYS:
                raise SettingError(f"{key} is given twice")
        # This loader keeps values as text and ignores tags, such as OpenCV's for a matrix.
        documents = yaml.load_all(re.sub(r"\A\s*%YAML.*", "", text), yaml.BaseLoader)
        return _from_ros(next(documents, None))
    except OSError as error:
        raise SettingError(error.strerror) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingError(f"it is not valid YAML: {' '.join(str(error).split())}") from None


def _from_ros(document: Any) -> dict[str, Any]:
    fields = _lowered(document) if isinstance(document, dict) else {}
    for key in ("image_width", "image_height", "camera_matrix"):
        if key not in fields:
            raise SettingError(
                f"{key} is missing; expected a ROS camera calibration or ORB-SLAM's settings"
            )
    _refuse_lost_lens(fields)
    k = _numbers(fields, "camera_matrix", IDENTITY)
    if k[6:] != IDENTITY[6:] and any(k):
        raise SettingError("camera_matrix must end in 0, 0, 1: give it row by row")
    d = _numbers(fields, "distortion_coefficients", ())
    # OpenCV's own files name no model.
    model = fields.get("distortion_model", "rational_polynomial" if len(d) > 5 else "plumb_bob")
    return {
        "width": _SIDE.check("image_width", fields["image_width"]),
        "height": _SIDE.check("image_height", fields["image_height"]),
        "distortion_model": "equidistant"
        if fields.get("fisheye_model") == "1"
        else str(model).lower(),
        "d": d,
        "k": k,
        "r": _numbers(fields, "rectification_matrix", IDENTITY),
        "p": _numbers(fields, "projection_matrix", projection_of(k)),
    }


def _refuse_lost_lens(fields: dict[str, Any]) -> None:
    """A lens that is described under another name must not pass for none."""
    absent = [key for key in _KEYS if key not in fields]
    for key in fields.keys() - _KEYS:
        if near := difflib.get_close_matches(key, absent, cutoff=0.9):
            raise SettingError(f"unknown key {key!r}: did you mean {near[0]!r}?")
        if "distortion_coefficients" in absent and re.search(r"dist(?!ance)|coef|^d$", key):
            raise SettingError(f"unknown key {key!r}: did you mean 'distortion_coefficients'?")
    lens = str(fields.get("camera_model", "pinhole")).lower()
    if "distortion_model" in absent and lens not in ("pinhole", "perspective"):
        raise SettingError(f"camera_model is {lens}: add distortion_model, such as equidistant")


def _lowered(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in mapping.items() if value not in ("", "~", "null")}


def _numbers(fields: dict[str, Any], key: str, default: tuple[float, ...]) -> tuple[float, ...]:
    """As many as `default` has, or any number if it is empty."""
    if key not in fields:
        return default
    values = _lowered(fields[key]).get("data") if isinstance(fields[key], dict) else fields[key]
    try:
        numbers = tuple(map(float, values)) if isinstance(values, list) else None
    except (TypeError, ValueError):
        numbers = None
    if numbers is None or not all(map(math.isfinite, numbers)):
        raise SettingError(f"{key} must have a list of finite numbers under 'data'")
    if default and len(numbers) != len(default):
        raise SettingError(f"{key} must have {len(default)} numbers, not {len(numbers)}")
    return numbers


def _from_orb_slam(lines: list[tuple[str, str]]) -> dict[str, Any]:
    fields: dict[str, str] = {}
    for key, text in lines:
        value = text.strip().strip("\"'")
        if fields.setdefault(key.lower(), value) != value:
            raise SettingError(f"Camera.{key} is given twice, with different values")

    def number(key: str, kind: Declaration = _NUMBER) -> Any:
        if key not in fields:
            raise SettingError(f"Camera.{key} is missing")
        return kind.check(f"Camera.{key}", fields[key])

    lens = fields.get("type", fields.get("model", "pinhole")).lower()
    lens = {"perspective": "pinhole", "fisheye": "kannalabrandt8"}.get(lens, lens)  # OpenVSLAM's
    refuse_unknown([lens], _ORB_SLAM_LENSES, "Camera.type")
    model, coefficients = _ORB_SLAM_LENSES[lens]
    if lens == "pinhole" and any(number(key) for key in _RATIONAL if key in fields):
        model, coefficients = "rational_polynomial", (*coefficients, *_RATIONAL)
    k = (number("fx"), 0.0, number("cx"), 0.0, number("fy"), number("cy"), 0.0, 0.0, 1.0)
    sized = "width" in fields or "height" in fields
    return {
        "width": number("width", _SIDE) if sized else 0,
        "height": number("height", _SIDE) if sized else 0,
        "distortion_model": model,
        "d": tuple(number(key) if key in fields else 0.0 for key in coefficients),
        "k": k,
        "r": IDENTITY,
        "p": projection_of(k),
    }
