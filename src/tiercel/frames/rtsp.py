"""A network camera as an input."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote

import av

from tiercel.errors import SourceError
from tiercel.frames.frame import Stream
from tiercel.frames.video import LENIENT_TITLES, decode, frame_rate, video_stream
from tiercel.settings import user_path

TIMEOUT_SECONDS = 5.0

_PORT = 554
_OPTIONS = {
    "rtsp_transport": "tcp",  # lost UDP packets smear the picture, which looks like motion
    "allowed_media_types": "video",
    "analyzeduration": "500000",  # microseconds; frames read while probing arrive late
}
_PLAIN_HOST = re.compile(r"(\[[^\]]*\]|[^:/@]+)(:\d+)?/")


@contextmanager
def open_rtsp(url: str) -> Iterator[Stream]:
    """Connect once. FFmpeg's errors quote the password, so none may be shown as it is."""
    try:
        with av.open(
            _with_credentials(url),
            options=_OPTIONS,
            timeout=TIMEOUT_SECONDS,
            **LENIENT_TITLES,
        ) as container:
            video = video_stream(container)
            yield Stream(decode(video, container.demux(video)), frame_rate(video))
    except av.ExitError:
        raise SourceError(f"no answer for {TIMEOUT_SECONDS:g} s") from None
    except av.HTTPUnauthorizedError:
        raise SourceError(
            "the camera refused the login; check TIERCEL_RTSP_USER and TIERCEL_RTSP_PASSWORD, "
            "or the file in TIERCEL_RTSP_LOGINS"
        ) from None


def _with_credentials(url: str) -> str:
    """Escape the URL's own credentials, or add the stored ones where it has none."""
    scheme, _, rest = url.partition("://")
    before_query = re.split(r"\?\w+=", rest)[0]
    login = "" if _PLAIN_HOST.match(rest) else before_query.rpartition("@")[0]
    address = rest[len(login) + 1 :] if login else rest
    user, _, password = (quote(part, safe="%") for part in login.partition(":"))
    stored_user, stored_password = _stored_login(
        re.split(r"[/?]", address)[0].lower(), unquote(user)
    )
    user, password = (
        user or quote(stored_user, safe=""),
        password or quote(stored_password, safe=""),
    )
    return f"{scheme.lower()}://{f'{user}:{password}@' if user else ''}{address}"


def _stored_login(host: str, user: str) -> tuple[str, str]:
    """The camera's own from the file of logins, or else the one in the environment."""
    if path := os.environ.get("TIERCEL_RTSP_LOGINS"):
        logins = [each for each in _read_logins(path) if user in ("", each[1])]
        bare = re.sub(r":\d+$", "", host)
        for wanted in (f"{host}:{_PORT}" if host == bare else host, bare):
            for machine, login, password in logins:
                if machine.lower() == wanted:
                    return login, password
    return os.environ.get("TIERCEL_RTSP_USER", ""), os.environ.get("TIERCEL_RTSP_PASSWORD", "")


def _read_logins(path: str) -> Iterator[list[str]]:
    try:
        lines = user_path(path).read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise SourceError(f"cannot read the logins in {path}: {error.strerror}") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            if len(fields := line.split(maxsplit=2)) < 3 or "/" in fields[0]:
                raise SourceError(f"line {number} of {path} must read: HOST USER PASSWORD")
            yield fields
