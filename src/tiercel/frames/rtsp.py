"""A network camera as an input."""

import netrc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import av

from tiercel.errors import SourceError
from tiercel.frames.frame import Stream
from tiercel.frames.video import decode, frame_rate, video_stream
from tiercel.settings import user_path

TIMEOUT_SECONDS = 5.0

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
            metadata_errors="replace",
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
    stored_user, stored_password = _stored_login(re.split(r"[/?]", address)[0].lower())
    user, password = (
        user or quote(stored_user, safe=""),
        password or quote(stored_password, safe=""),
    )
    return f"{scheme.lower()}://{f'{user}:{password}@' if user else ''}{address}"


def _stored_login(host_and_port: str) -> tuple[str, str]:
    """The camera's own from the file of logins, or else the one in the environment."""
    if path := os.environ.get("TIERCEL_RTSP_LOGINS"):
        try:
            logins = {
                host.lower(): each for host, each in netrc.netrc(user_path(path)).hosts.items()
            }
        except OSError as error:
            raise SourceError(f"cannot read the logins in {path}: {error.strerror}") from None
        except (netrc.NetrcParseError, UnicodeError):  # their texts may quote a password
            raise SourceError(
                f"each line of {path} must read: machine HOST login USER password PASSWORD"
            ) from None
        if found := logins.get(host_and_port) or logins.get(re.sub(r":\d+$", "", host_and_port)):
            return found[0], found[2] or ""
    return os.environ.get("TIERCEL_RTSP_USER", ""), os.environ.get("TIERCEL_RTSP_PASSWORD", "")
