"""The detector as its users see it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tiercel.box import Box
from tiercel.detection.batching import Batcher
from tiercel.detection.coco import UNUSED
from tiercel.detection.cpu import CpuNetwork
from tiercel.detection.cuda import CudaNetwork, open_provider
from tiercel.detection.default_model import default_model
from tiercel.detection.heads import GridHead
from tiercel.detection.kv260 import DpuNetwork
from tiercel.detection.labels import class_numbers
from tiercel.detection.model import examine
from tiercel.detection.network import Network, Tensors
from tiercel.detection.result import Detection
from tiercel.detection.selection import select
from tiercel.detection.settings import DetectorSettings
from tiercel.detection.trial import trial_inputs, verify
from tiercel.errors import SettingError
from tiercel.executors.choice import KV260_EXECUTORS, Opener, choose_executor, setting_for
from tiercel.executors.kv260.board import find_board
from tiercel.image import Image, frame_view
from tiercel.models.errors import ModelError
from tiercel.realtime.clock import StageClock
from tiercel.settings import user_path

_EXECUTORS: dict[str, Callable[[Path, int | None], Network]] = {
    "cuda": CudaNetwork,
    "cpu": CpuNetwork,
}
_AVAILABLE = ("cuda", "kv260", "cpu", "kv260_sim")
# The overlay is claimed only once there is a network for it, and no simulated core is needed.
_OPENERS: dict[str, Opener] = {
    "cuda": open_provider,
    "kv260": find_board,
    "kv260_sim": lambda: None,
}


class Detector:
    """Finds objects with an ONNX network. Several threads may call `detect` at once.

    `threads` is how many one call uses. Other keywords are the fields of `DetectorSettings`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        settings: DetectorSettings | None = None,
        *,
        threads: int | None = None,
        **changes: Any,
    ) -> None:
        if model is not None:
            changes["model"] = model
        self.settings = (settings or DetectorSettings()).changed(**changes)
        self.executor = choose_executor(
            self.settings.executor,
            _AVAILABLE,
            "detection",
            _OPENERS,
            prepare=lambda executor: self._open(executor, threads),
            subject=self.settings,
        )
        self.batch_limit = self._batcher.limit  # most calls of `detect` that share one run
        self.layout = self._model.layout
        self.labels = self._model.labels
        self.scaling = self._model.scaling
        self.input_size = self.scaling.width, self.scaling.height
        self.configure()

    def _open(self, executor: str, threads: int | None) -> None:
        network: Network
        if executor in KV260_EXECUTORS:
            network = DpuNetwork(executor, self.settings, threads)
            self.path = network.folder
        elif self.settings.dpu_folder and not self.settings.model:
            raise SettingError(
                f"{executor} cannot run a dpu_folder, and the default model is another network: "
                "set model to the file that it was exported from, or executor to kv260 or kv260_sim"
            )
        else:
            self.path = user_path(self.settings.model) if self.settings.model else default_model()
            network = _EXECUTORS[setting_for(executor)](self.path, threads)
        try:
            self._model = examine(network, self.path, self.settings)
        except ModelError as error:
            raise ModelError(f"cannot detect with {self.path}: {error}") from None
        # A CPU gets more done with a picture on each core than with a batch. The DPU takes one
        # picture, and has been checked against its own integers.
        samples = [] if executor in ("cpu", *KV260_EXECUTORS) else trial_inputs(self._model)
        if samples:
            verify(self._model, self.path, executor, samples[0])
        self._batcher = Batcher(self._model.network, samples)

    def configure(self, **changes: Any) -> None:
        """Change the thresholds, the limit or the classes, from the next frame on."""
        settings = self.settings.changed(**changes)
        for name, declaration in settings.declarations().items():
            if not declaration.live and getattr(settings, name) != getattr(self.settings, name):
                raise SettingError(f"{name} is fixed: make a new Detector to change it")
        self._wanted = class_numbers(settings.classes, self.labels)
        if not self._wanted and UNUSED in self.labels:
            self._wanted = [number for number, name in enumerate(self.labels) if name != UNUSED]
        self.settings = settings

    def scaled_size(self, width: int, height: int) -> tuple[int, int]:
        """The size to which such a frame is scaled. A frame of that size is used as it is."""
        return self.scaling.scaled_size(width, height)

    def warm_up(self) -> None:
        """Compile or load every kernel, and take this thread's memory, before a first frame."""
        self.detect(np.zeros((self.scaling.height, self.scaling.width, 3), np.uint8))

    def network_input(self, frame: Image) -> Tensors:
        """What the model's file is given for `frame`, by input name, in fresh arrays."""
        planes, _ = self._model.file_canvas.draw(frame_view(frame))
        return self._model.ports.tensors(planes.copy())

    def detect(self, frame: Image, clock: StageClock | None = None) -> list[Detection]:
        """The objects, best first. `clock` gets preprocess, network and postprocess."""
        clock, model, settings = clock or StageClock(), self._model, self.settings
        frame = frame_view(frame)
        planes, placement = model.canvas.draw(frame)
        inputs = model.ports.tensors(planes)
        clock.lap("preprocess")
        outputs = self._batcher.run(inputs)
        clock.lap("network")
        canvas = planes.shape[2], planes.shape[1]
        candidates = model.head.candidates(outputs, canvas, settings.min_score)
        if wanted := self._wanted:
            candidates = candidates[np.isin(candidates[:, 5], wanted)]
        # The other heads give each object once, so boxes that overlap are separate objects.
        max_overlap = settings.max_overlap if isinstance(model.head, GridHead) else np.inf
        size = frame.shape[1], frame.shape[0]
        rows = select(candidates, max_overlap, settings.max_detections, placement, size)
        found = [Detection(Box(*row[:4]), self._label(row[5]), row[4]) for row in rows.tolist()]
        clock.lap("postprocess")
        return found

    def _label(self, number: float) -> str:
        if not self.labels:
            return f"{number:.0f}"
        if not 0 <= number < len(self.labels):
            raise ModelError(
                f"{self.path} found class {number:.0f}, but there are only {len(self.labels)} "
                "labels: set labels to a file with a name for each class"
            )
        return self.labels[int(number)]
