"""Turns the payload of a ROS Image or CompressedImage into a BGR or grey uint8 array."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.errors import FrameError
from tiercel.frames.image_headers import check_header
from tiercel.image import Image, as_frame, check_size


class _Layout(NamedTuple):
    channels: int
    sample_bytes: int = 1
    conversion: int | None = None


_COLORS = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    # ROS names a mosaic by its first pixel, OpenCV by the one diagonally below.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
_LAYOUTS = {
    **{
        f"{color}{8 * sample_bytes}": _Layout(channels, sample_bytes, conversion)
        for color, (channels, conversion) in _COLORS.items()
        for sample_bytes in (1, 2)
    },
    "uyvy": _Layout(2, 1, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": _Layout(2, 1, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": _Layout(1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": _Layout(1, 1, cv2.COLOR_YUV2BGR_NV21),
}
_ALIASES = {
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc1": "mono16",
    "16uc3": "bgr16",
    "16uc4": "bgra16",
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
_FLOAT_ENCODING = re.compile(r"(16|32|64)f(c\d*)?")
_FLOAT_REFUSAL = "floating-point values have no fixed range to scale to 8 bits; use a camera image"
_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH


def decode_raw(
    data: Any, width: int, height: int, step: int, encoding: str, big_endian: bool
) -> Image:
    """Decode a sensor_msgs/Image. Unpadded bgr8 and mono8 come back as a view of `data`."""
    name = _canonical(encoding)
    if _FLOAT_ENCODING.fullmatch(name):
        raise FrameError(f"cannot use encoding {encoding!r}: {_FLOAT_REFUSAL}")
    if name not in _LAYOUTS:
        raise FrameError(
            f"unsupported encoding {encoding[:40]!r}: publish bgr8, rgb8, mono8, Bayer or YUV"
        )
    check_size(width, height)
    layout = _LAYOUTS[name]
    rows = _unpadded_rows(_as_bytes(data), width, height, step, name)
    samples: NDArray[Any] = rows
    if layout.sample_bytes == 2:
        stored = np.ascontiguousarray(rows).view(">u2" if big_endian else "<u2")
        samples = _to_8_bits(stored.astype(np.uint16, copy=False))
    return _converted(samples.reshape(len(rows), width, layout.channels), layout.conversion)


def decode_compressed(data: Any, format: str) -> Image:  # noqa: A002
    """Decode a sensor_msgs/CompressedImage. The payload decides the codec and the channels."""
    original, _, compression = format.lower().partition(";")
    if "compresseddepth" in format.lower():
        raise FrameError("compressedDepth holds distances, not a picture; use a camera image")
    payload = _as_bytes(data)
    if not check_header(payload.data):
        raise FrameError(f"the data (format {format[:40]!r}) is neither JPEG nor PNG")
    # A camera's calibration refers to the pixels as stored, whatever EXIF says.
    image = _decode(payload, _AS_STORED | cv2.IMREAD_IGNORE_ORIENTATION)
    name = _canonical(original)
    if image.ndim == 2 and name.startswith("bayer") and name in _LAYOUTS:
        return _converted(image, _LAYOUTS[name].conversion)
    if image.ndim == 3 and "compressed rgb" in compression:
        return _converted(image, cv2.COLOR_RGB2BGR)
    return image


def decode_file(data: bytes) -> Image:
    """Decode an image file in any format that OpenCV reads, upright as a viewer shows it."""
    payload = _as_bytes(data)
    check_header(payload.data)
    return _decode(payload, _AS_STORED)


def _canonical(encoding: str) -> str:
    name = encoding.strip().lower()
    return _ALIASES.get(name, name)


def _as_bytes(data: Any) -> Image:
    try:
        payload = np.frombuffer(data, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise FrameError(f"the data is not a contiguous buffer: {error}") from None
    if not payload.size:
        raise FrameError("the frame has no data")
    return payload


def _unpadded_rows(payload: Image, width: int, height: int, step: int, name: str) -> Image:
    row_bytes = width * _LAYOUTS[name].channels * _LAYOUTS[name].sample_bytes
    rows = height
    if name in ("uyvy", "yuyv") and width % 2:
        raise FrameError(f"{name} needs an even width, not {width}")
    if name in ("nv12", "nv21"):
        if width % 2 or height % 2:
            raise FrameError(f"{name} needs an even width and height, not {width}x{height}")
        rows = height * 3 // 2
        if payload.size == width * rows == step * height:
            step = width  # the driver spread the chroma over `step`, to keep step x height = size
    if step < row_bytes:
        raise FrameError(f"step is {step}, but a {name} row of {width} needs {row_bytes} bytes")
    if payload.size != step * rows:
        raise FrameError(
            f"the data is {payload.size} bytes, but {rows} rows of step {step} are {step * rows}"
        )
    return payload.reshape(rows, step)[:, :row_bytes]


def _to_8_bits(samples: NDArray[Any]) -> NDArray[Any]:
    # One fixed scale: stretching each frame by its own range would look like motion.
    return cv2.convertScaleAbs(samples, alpha=255 / 65535)


def _converted(samples: NDArray[Any], conversion: int | None) -> Image:
    try:
        return as_frame(samples if conversion is None else cv2.cvtColor(samples, conversion))
    except cv2.error as error:
        raise FrameError(f"the colours cannot be converted: {error.err}") from None


def _decode(payload: Image, flags: int) -> Image:
    try:
        samples = cv2.imdecode(payload, flags)
    except cv2.error as error:
        raise FrameError(f"the image cannot be decoded: {error.err}") from None
    if samples is None:
        raise FrameError("the image is damaged, or in an unknown format")
    if samples.dtype.kind == "f":
        raise FrameError(_FLOAT_REFUSAL)
    return as_frame(_to_8_bits(samples) if samples.dtype == np.uint16 else samples)
