"""The KCF tracker as its users see it."""

import functools
import threading
from typing import Any

from tiercel.box import Box
from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.choice import KV260_EXECUTORS, choose_executor
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.batch import Batch
from tiercel.tracking.cpu_filters import CpuFilters
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.presets import PRESETS
from tiercel.tracking.settings import KcfSettings
from tiercel.tracking.target import Filters, Target

_ALGORITHM = "KCF tracking"
# An accelerator's round trips could pay only with several targets, which `auto` cannot foresee.
_EXECUTORS = "cpu", "cuda", *KV260_EXECUTORS
_OPENING = threading.Lock()


class KcfTracker(BaseTracker):
    """Follows one target's place and size. Keyword arguments are the fields of `KcfSettings`.

    Its stages are locate or search, scale and learn.
    """

    def __init__(self, settings: KcfSettings | None = None, **changes: Any) -> None:
        self.settings = (settings or KcfSettings()).changed(**changes)
        super().__init__(choose_executor(self.settings.executor, _EXECUTORS, _ALGORITHM))
        with _OPENING:
            self._filters = _shared(self.executor)

    def _new_target(self, batch: Batch, box: Box) -> Target[PositionFilter]:
        return Target(self._filters, self.settings, PRESETS[self.settings.preset], batch, box)


@functools.cache
def _shared(executor: str) -> Filters[PositionFilter]:
    """One for all trackers, so that any of them can be in one batch."""
    if executor == "cpu":
        return CpuFilters()
    from tiercel.tracking.trial import FILTER_TOLERANCES, try_filters

    both: dict[str, Filters[PositionFilter]] = {"cpu": CpuFilters()}
    if executor in KV260_EXECUTORS:
        from tiercel.tracking.kv260_filters import Kv260Filters

        both[executor] = Kv260Filters(executor)
    else:
        from tiercel.tracking.cuda.filters import CudaFilters

        both[executor] = CudaFilters()
    check_against_cpu(_ALGORITHM, executor, lambda name: try_filters(both[name]), FILTER_TOLERANCES)
    return both[executor]
