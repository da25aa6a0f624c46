"""Checks a JPEG or PNG before a decoder allocates for it, or fills in a missing half."""

import re
import struct

from tiercel.errors import FrameError
from tiercel.image import check_size

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"IEND\xaeB`\x82"
_JPEG_START = b"\xff\xd8\xff"
_JPEG_END = b"\xff\xd9"
# Like libjpeg, pass over stray bytes, fill bytes and the markers that have no length.
_JPEG_SEGMENT = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_SCAN_MARKER = 0xDA


def check_header(data: memoryview) -> bool:
    """Refuse an oversized or truncated JPEG or PNG. Return whether `data` is either kind."""
    if data[: len(_PNG_START)] == _PNG_START:
        _check_png(data)
    elif data[: len(_JPEG_START)] == _JPEG_START:
        _check_jpeg(data)
    else:
        return False
    return True


def _check_png(data: memoryview) -> None:
    if len(data) < 24 or bytes(data[12:16]) != b"IHDR":
        raise FrameError("the PNG header is truncated or damaged")
    check_size(*struct.unpack_from(">II", data, 16))
    if not _has_end(data, _PNG_END, 24):
        raise FrameError(f"the PNG is truncated after {len(data)} bytes")


def _check_jpeg(data: memoryview) -> None:
    # Going segment by segment skips an EXIF thumbnail, which has a size and an end of its own.
    position = 2
    while (segment := _JPEG_SEGMENT.search(data, position)) and segment.end() + 7 <= len(data):
        marker = data[segment.end() - 1]
        length, _, height, width = struct.unpack_from(">HBHH", data, segment.end())
        position = segment.end() + length
        if marker in _JPEG_FRAME_MARKERS:
            check_size(width, height)
        elif marker == _JPEG_SCAN_MARKER and _has_end(data, _JPEG_END, position):
            return
        elif marker == _JPEG_SCAN_MARKER:
            break
    raise FrameError(f"the JPEG is truncated after {len(data)} bytes")


def _has_end(data: memoryview, end: bytes, start: int) -> bool:
    """Cameras may pad the buffer, so the end marker is not always last."""
    return data[-len(end) :] == end or bool(re.search(re.escape(end), data[start:]))
