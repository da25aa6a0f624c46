"""A tiny YOLO, exported for the DPU as a user would."""

import cv2

from detection.tiny_models import cell_frames, dpu_yolo
from tiercel.cli.app import main


def export(path, out, *options, frames=12):
    pictures = out.with_name("pictures")
    pictures.mkdir(exist_ok=True)
    for index, frame in enumerate(cell_frames(frames)):
        cv2.imwrite(str(pictures / f"{index:02}.png"), frame)
    return main(["model", "export-dpu", str(path), str(pictures), "--out", str(out), *options])


def exported_yolo(folder, form="yolox", activation="silu"):
    """The ONNX file, and its folder for the DPU."""
    path = dpu_yolo(folder / "yolo.onnx", form, activation=activation)
    assert export(path, folder / "dpu", "--layout", form) == 0
    return path, folder / "dpu"
