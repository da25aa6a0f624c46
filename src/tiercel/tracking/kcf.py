"""The KCF tracker as its users see it."""

from typing import Any

from tiercel.box import Box
from tiercel.image import Image
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.presets import PRESETS
from tiercel.tracking.settings import KcfSettings
from tiercel.tracking.target import Target


class KcfTracker(BaseTracker):
    """Follows one target's place and size. Keyword arguments are the fields of `KcfSettings`.

    Its stages are locate or search, scale and learn.
    """

    def __init__(self, settings: KcfSettings | None = None, **changes: Any) -> None:
        self.settings = (settings or KcfSettings()).changed(**changes)
        super().__init__(self.settings.executor, "KCF tracking")

    def _new_target(self, frame: Image, box: Box) -> Target:
        return Target(self._steps, self.settings, PRESETS[self.settings.preset], frame, box)
