"""The SiamRPN++ tracker as its users see it."""

import functools
import os
import threading
from pathlib import Path
from typing import Any

from tiercel.box import Box
from tiercel.errors import SettingError
from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.choice import KV260_EXECUTORS, choose_executor
from tiercel.executors.threads import thread_count
from tiercel.models.cuda_torch import open_torch
from tiercel.models.model_file import BUNDLED, read_model
from tiercel.models.runner import open_network
from tiercel.settings import user_path
from tiercel.tracking.base import BaseTracker
from tiercel.tracking.batch import Batch
from tiercel.tracking.cpu_filters import CpuFilters
from tiercel.tracking.searcher import CpuSearcher, Searcher
from tiercel.tracking.settings import SiamRpnSettings
from tiercel.tracking.siamese_target import SiameseTarget
from tiercel.tracking.trial import NETWORK_TOLERANCES, try_network

_ALGORITHM = "SiamRPN++ tracking"
_LOADING = threading.Lock()


class SiamRpnTracker(BaseTracker):
    """Follows one target with a network. Keyword arguments are the fields of `SiamRpnSettings`.

    Its stages are preprocess, backbone, neck, head and postprocess. On a GPU, one stage named
    network stands for the first four. On a KV260, correlation takes the place of neck.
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
        on_gpu = self.settings.arithmetic != "dpu"
        if self.settings.executor == "cuda" and not on_gpu:
            raise SettingError(
                "cuda runs half precision: leave arithmetic out, or set executor to cpu"
            )
        self._path = path = user_path(self.settings.model or BUNDLED)
        # Without a compiled model `auto` leaves the fabric alone, for another process to load.
        others = ("kv260", "cpu") if self.settings.dpu_folder else ("cpu", "kv260")
        executor = choose_executor(
            self.settings.executor,
            ("cuda",) * on_gpu + (*others, "kv260_sim"),
            _ALGORITHM,
            {"cuda": open_torch},
            prepare=self._open,
            subject=(path, _version(path), self.settings.dpu_folder),
        )
        super().__init__(executor)
        self.network = self.searcher.network

    def _new_target(self, batch: Batch, box: Box) -> SiameseTarget:
        return SiameseTarget(CpuFilters(), self.settings, self.searcher, batch, box)

    def _open(self, executor: str) -> None:
        settings, file = self.settings, (self._path, _version(self._path))
        form = (settings.arithmetic, thread_count()) if executor == "cpu" else ()
        with _LOADING:
            if executor in KV260_EXECUTORS:
                self.searcher = _shared_on_kv260(*file, executor, settings.dpu_folder)
            else:
                self.searcher = _shared(*file, executor, *form)


@functools.lru_cache(maxsize=4)
def _shared(
    path: Path, _file: object, executor: str, precision: str = "float", threads: int | None = None
) -> Searcher:
    """All trackers of one file share its network, until the file changes."""
    model = read_model(path)
    on_cpu = CpuSearcher(open_network(model, precision, threads))
    if executor == "cpu":
        return on_cpu
    from tiercel.tracking.cuda.searcher import CudaSearcher

    both: dict[str, Searcher] = {"cpu": on_cpu, executor: CudaSearcher(model)}
    check_against_cpu(
        _ALGORITHM, executor, lambda name: try_network(both[name]), NETWORK_TOLERANCES
    )
    return both[executor]


@functools.lru_cache(maxsize=4)
def _shared_on_kv260(path: Path, _file: object, executor: str, dpu_folder: str) -> Searcher:
    from tiercel.tracking.kv260_searcher import Kv260Searcher

    return Kv260Searcher(read_model(path), executor, dpu_folder)


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # opening it will say why
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
