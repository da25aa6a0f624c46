"""Opens whatever a user names as INPUT."""

import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tiercel.errors import SettingError, SourceError
from tiercel.frames.camera import open_camera
from tiercel.frames.folder import BAG_SUFFIXES, IMAGE_SUFFIXES, bag_files_in, open_images
from tiercel.frames.frame import Frame
from tiercel.frames.frame_source import FrameSource
from tiercel.frames.reader import Input, Opener
from tiercel.frames.redaction import redact
from tiercel.settings import user_path

__all__ = ["Frame", "FrameSource", "find_input", "open_source"]

_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,4})")
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)


def open_source(
    input: str,  # noqa: A002
    *,
    topic: str = "",
    rate: float = 0.0,
    on_skip: Callable[[str], None] | None = None,
) -> FrameSource:
    """Open a video, an image or a folder of them, a camera, an RTSP URL or a bag.

    Returns once a first frame is ready. `topic` picks a bag's image topic, `rate` replaces the
    input's own, and `on_skip` hears why a frame was skipped or a camera is being reconnected.
    """
    if not (math.isfinite(rate) and rate >= 0):
        raise SettingError(f"rate must be positive, or 0 for the input's own, not {rate}")
    name, opener, live = find_input(input, topic)
    return FrameSource(name, opener, live=live, rate=rate, on_skip=on_skip)


def find_input(text: str, topic: str = "") -> Input:
    """What `text` names, without opening it."""
    name, opener, live = _identify(text, topic)
    return Input(name.encode(errors="replace").decode(), opener, live)


def _identify(text: str, topic: str) -> tuple[str, Opener, bool]:
    if not text:
        raise SourceError("no input was given")
    if url := _URL.match(text.strip()):
        name = redact(re.sub(r"\s", "%20", text.strip()))
        if url[1].lower() not in ("rtsp", "rtsps"):
            raise SourceError(f"{name}: only rtsp:// and rtsps:// URLs can be read")
        from tiercel.frames.rtsp import open_rtsp

        return name, partial(open_rtsp, text.strip()), True

    path = user_path(text)
    try:
        if path.is_file() or path.is_dir():
            return text, _file_opener(path, topic), False
        # Links under /dev/v4l/by-id name a camera whichever number it was given.
        if camera := _CAMERA.fullmatch(os.path.realpath(path) if path.is_symlink() else text):
            return f"camera {camera[1]}", partial(open_camera, int(camera[1])), True
        reason = "no such file or folder"
    except OSError as error:
        reason = str(error.strerror)
    raise SourceError(f"{redact(text)}: {reason}")  # it may be a mistyped URL


def _file_opener(path: Path, topic: str) -> Opener:
    if bag_files_in(path) if path.is_dir() else path.suffix in BAG_SUFFIXES:
        from tiercel.frames.bag import open_bag

        return partial(open_bag, path, topic)
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return partial(open_images, path)
    from tiercel.frames.video import open_video

    return partial(open_video, path)
