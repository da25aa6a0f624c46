"""Made-up pictures, and the check of an accelerator's network against the CPU's on them."""

from pathlib import Path

import cv2
import numpy as np

from tiercel.detection.cpu import CpuNetwork
from tiercel.detection.heads import GridHead
from tiercel.detection.model import Model
from tiercel.detection.network import Tensors
from tiercel.executors.agreement import Tolerance, check_against_cpu

_QUANTILES = np.linspace(0, 1, 33)
# Wide enough for a half-precision model, which the CPU computes in 32 bits.
_EACH_VALUE, _EACH_QUANTILE = Tolerance(0.02, 0.02, outliers=0.01), Tolerance(0.02, 0.02, 0.1)


def trial_inputs(model: Model) -> list[Tensors]:
    """For two pictures of coloured patches, at the size that the model's file takes."""
    size = model.scaling.width, model.scaling.height
    inputs = []
    for patches in np.random.default_rng(0).integers(0, 256, (2, 7, 9, 3), np.uint8):
        frame = np.asarray(cv2.resize(patches, size, interpolation=cv2.INTER_CUBIC), np.uint8)
        inputs.append(model.ports.tensors(model.file_canvas.draw(frame)[0].copy()))
    return inputs


def verify(model: Model, path: Path, executor: str, inputs: Tensors) -> None:
    # Only a grid has a fixed order: in other outputs, near ties change places.
    ordered = isinstance(model.head, GridHead)
    found = model.network.run(inputs)

    def run(name: str) -> Tensors:
        outputs = CpuNetwork(path, None).run(inputs) if name == "cpu" else found
        if ordered:
            return outputs
        return {key: np.quantile(np.append(each, 0.0), _QUANTILES) for key, each in outputs.items()}

    tolerances = dict.fromkeys(found, _EACH_VALUE if ordered else _EACH_QUANTILE)
    check_against_cpu("detection", executor, run, tolerances)
