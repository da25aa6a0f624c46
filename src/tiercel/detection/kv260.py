"""The network's convolutions on a KV260's DPU, and the tail that decodes them on the CPU."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import cv2
import numpy as np

from tiercel.detection.cpu import CpuNetwork
from tiercel.detection.network import Port, Tensors
from tiercel.detection.settings import DetectorSettings
from tiercel.image import Image
from tiercel.models.archive import explained
from tiercel.models.dpu_folder import PROGRAMS, read_folder
from tiercel.models.dpu_loading import folder_of, load_programs
from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH, check_number, require
from tiercel.models.model import DPU_PATCH_OFFSET, check_array
from tiercel.settings import user_path

TAIL = "tail.onnx"
FAILED_CHECK = "failed_check.txt"  # why, in a folder that only `--keep` let be written


class Joints(NamedTuple):
    """What goes before a detector's program and after it, as its folder's manifest has it."""

    source: str  # the digest of the ONNX file
    tail: str  # and that of the tail
    metadata: dict[str, str]
    border: int
    fill: list[int]  # the border's colour
    tail_inputs: dict[str, str]  # a layer for each
    steps: dict[str, list[float]]  # the worth of an integer in each channel of those layers


class DpuNetwork:
    """A `Network`, from a folder that `tiercel model export-dpu` made."""

    def __init__(self, executor: str, settings: DetectorSettings, threads: int | None) -> None:
        self.folder = folder = folder_of(settings.dpu_folder, executor)
        programs, manifest = read_folder(folder)
        if "detector" not in manifest:
            raise ModelError(f"{folder} holds a tracker's network, not a detector")
        with explained(folder / PROGRAMS):
            (program,), joints = programs, Joints(**manifest["detector"])
            height, width, _ = program.inputs[PATCH]
            check_number("its border", joints.border, 0, (min(height, width) - 1) // 2)
            self._border, self._fill = joints.border, np.array(joints.fill, np.uint8).reshape(3)
            self.inputs = [pixel_port(width - 2 * joints.border, height - 2 * joints.border)]
            self.metadata = {key: str(value) for key, value in joints.metadata.items()}
            self._ends = {}
            for name, layer in joints.tail_inputs.items():
                steps = np.array(joints.steps[layer], np.float32)
                check_array(layer, steps, program.ports.outputs[layer].shape[2:], np.float32)
                self._ends[name] = layer, steps[:, None, None]
        with explained(folder / TAIL):
            tail = (folder / TAIL).read_bytes()
            require(digest(tail) == joints.tail, "it is not the one that was exported")
        with explained(settings.model):
            if settings.model and digest(user_path(settings.model).read_bytes()) != joints.source:
                raise ModelError(
                    f"{folder} was not exported from {settings.model}: "
                    "export that model, or leave model empty"
                )
        self._tail = CpuNetwork(tail, threads)
        (self._dpu,) = load_programs([program], executor, settings.dpu_folder)
        if (folder / FAILED_CHECK).exists():
            with explained(folder / FAILED_CHECK):
                why = (folder / FAILED_CHECK).read_text(errors="replace").strip()
            logging.getLogger("tiercel").warning(f"{folder} failed its check at export: {why:.200}")

    def run(self, inputs: Tensors) -> Tensors:
        picture = bordered(inputs[PATCH][0], self._border, self._fill)
        picture ^= DPU_PATCH_OFFSET  # the same bits as the difference, in int8
        maps = self._dpu.run({PATCH: picture.view(np.int8)})
        return self._tail.run(
            {
                name: np.multiply(maps[layer].transpose(2, 0, 1)[None], steps, order="C")
                for name, (layer, steps) in self._ends.items()
            }
        )

    def with_free_size(self, axes: Sequence[int]) -> NoReturn:
        raise ModelError("a DPU's program has one size")


def pixel_port(width: int, height: int) -> Port:
    return Port(PATCH, (1, height, width, 3), np.dtype(np.uint8))


def bordered(picture: Image, border: int, fill: Image) -> Image:
    """A fresh copy. The DPU could only pad with mid-grey, which no YOLO is trained on."""
    size = (border,) * 4
    return np.asarray(cv2.copyMakeBorder(picture, *size, cv2.BORDER_CONSTANT, value=fill.tolist()))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
