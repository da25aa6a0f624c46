"""Problems to report: in a log at a bounded rate, and in diagnostics while they last."""

import re
import threading
import time
from collections.abc import Callable

from tiercel.frames.redaction import redact

_REPEAT_SECONDS = 10.0
_SHOWN_SECONDS = 2.5  # long enough to be in two diagnostics messages
_MAX_KINDS = 16
_MAX_LENGTH = 2000


class Notices:
    """Texts that differ only in their figures are one kind, if they are `about` one thing.

    Threads may share it.
    """

    def __init__(self, log: Callable[[str], object]) -> None:
        self._log = log
        self._logged_at: dict[str, float] = {}
        self._recent: dict[str, tuple[float, str]] = {}
        self._standing: list[str] = []
        self._lock = threading.Lock()

    def warn(self, text: str, about: str = "", *, standing: bool = False) -> None:
        """A `standing` problem, such as a refused priority, stays in the diagnostics."""
        text = redact(text)[:_MAX_LENGTH]
        kind, now = about + re.sub(r"[\d.]+", "", text), time.monotonic()
        with self._lock:
            if standing and text not in self._standing:
                self._standing.append(text)
            self._logged_at = {
                each: at for each, at in self._logged_at.items() if now - at < _REPEAT_SECONDS
            }
            self._recent.pop(kind, None)
            self._recent[kind] = now, text
            if len(self._recent) > _MAX_KINDS:
                del self._recent[next(iter(self._recent))]
            if kind in self._logged_at or len(self._logged_at) >= _MAX_KINDS:
                return
            self._logged_at[kind] = now
        self._log(text)

    def current(self) -> list[str]:
        since = time.monotonic() - _SHOWN_SECONDS
        with self._lock:
            recent = [text for at, text in reversed(self._recent.values()) if at > since]
            return list(dict.fromkeys(recent + self._standing))
