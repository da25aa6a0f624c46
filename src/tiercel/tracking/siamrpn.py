"""The SiamRPN++ tracker as its users see it."""

import functools
import os
import threading
from pathlib import Path
from typing import Any

from tiercel.box import Box
from tiercel.executors.threads import thread_count
from tiercel.image import Image
from tiercel.models.model_file import BUNDLED
from tiercel.models.runner import Network, open_network
from tiercel.settings import user_path
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.settings import SiamRpnSettings
from tiercel.tracking.siamese_target import SiameseTarget

_LOADING = threading.Lock()


class SiamRpnTracker(BaseTracker):
    """Follows one target with a network. Keyword arguments are the fields of `SiamRpnSettings`.

    Its stages are preprocess, backbone, neck, head and postprocess.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        settings: SiamRpnSettings | None = None,
        **changes: Any,
    ) -> None:
        if model is not None:
            changes["model"] = model
        self.settings = (settings or SiamRpnSettings()).changed(**changes)
        super().__init__(self.settings.executor, "SiamRPN++ tracking")
        path = user_path(self.settings.model or BUNDLED)
        with _LOADING:
            self.network = _shared(path, _version(path), self.settings.arithmetic, thread_count())

    def _new_target(self, frame: Image, box: Box) -> SiameseTarget:
        return SiameseTarget(self._steps, self.settings, self.network, frame, box)


@functools.lru_cache(maxsize=4)
def _shared(path: Path, _file: object, precision: str, threads: int) -> Network:
    """All trackers of one file share its network, until the file changes."""
    return open_network(path, precision, threads)


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # opening it will say why
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
