"""Export a detector for the KV260 on a user's own video, and measure what that did to it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tiercel.detection.canvas import Canvas
from tiercel.detection.description import as_metadata
from tiercel.detection.detector import Detector
from tiercel.detection.kv260 import FAILED_CHECK, TAIL, Joints, bordered, digest, pixel_port
from tiercel.detection.layouts import LAYOUTS
from tiercel.detection.ports import Ports
from tiercel.image import Image
from tiercel.models.dpu_detector import quantise_body
from tiercel.models.dpu_folder import write_folder
from tiercel.models.dpu_onnx import Parts, part_detector
from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH
from tiercel.models.quantisation import Progress
from tiercel.pipeline.model_detector import Comparison, compare, halves


def parts_of(original: Detector) -> Parts:
    """Or `ModelError`, if the DPU cannot run it."""
    if "detr" in original.layout:
        raise ModelError(f"{original.path} is a DETR, whose attention the DPU cannot run")
    layout = LAYOUTS[original.layout]
    return part_detector(original.path, original.input_size, (layout.mean, layout.deviation))


def export_and_compare(
    original: Detector, parts: Parts, frames: Sequence[Image], out: Path, progress: Progress
) -> Comparison:
    """Write the folder `out`, and run it as `kv260_sim` does."""
    to_calibrate, to_check = halves(frames)
    body, layout = parts.body, LAYOUTS[original.layout]
    ports, fill = Ports([pixel_port(*original.input_size)]), np.rint(layout.mean).astype(np.uint8)
    canvas = Canvas(layout, ports, original.scaling, 0)
    pictures = [
        bordered(ports.tensors(canvas.draw(frame)[0])[PATCH][0], body.border, fill)
        for frame in to_calibrate
    ]
    program, steps = quantise_body(body, pictures, progress)
    joints = Joints(
        source=digest(original.path.read_bytes()),
        tail=digest(parts.tail),
        metadata=parts.metadata | as_metadata(original.layout, original.labels, original.scaling),
        border=body.border,
        fill=fill.tolist(),
        tail_inputs=dict(body.outputs),
        steps={name: each.tolist() for name, each in steps.items()},
    )
    write_folder(out, [program], detector=joints._asdict())
    (out / TAIL).write_bytes(parts.tail)
    exported = Detector(None, original.settings, executor="kv260_sim", dpu_folder=out)
    comparison = compare(original, exported, to_check)
    if comparison.inaccuracy:
        (out / FAILED_CHECK).write_text("\n".join([*comparison.inaccuracy, ""]))
    return comparison
