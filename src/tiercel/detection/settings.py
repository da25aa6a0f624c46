"""Settings of the detector."""

import re
from dataclasses import dataclass

from tiercel.detection.layouts import LAYOUTS
from tiercel.errors import SettingError
from tiercel.executors.choice import EXECUTORS
from tiercel.settings import Settings, setting

_SIDES = range(32, 4097)


@dataclass(frozen=True)
class DetectorSettings(Settings):
    """A stock export needs only `model`."""

    model: str = setting("", "An ONNX file; empty is YOLOX-S from huggingface.co.", live=False)
    executor: str = setting("auto", "Where the network runs.", choices=EXECUTORS, live=False)
    dpu_folder: str = setting(
        "", "For kv260 and kv260_sim: a folder from `tiercel model export-dpu`.", live=False
    )
    min_score: float = setting(0.3, "Only objects that score more are reported.", within=(0, 1))
    max_overlap: float = setting(
        0.45,
        "A box is dropped if its intersection over union with a better one of its class is more.",
        within=(0, 1),
    )
    max_detections: int = setting(100, "Most objects reported in a frame.", within=(1, 1000))
    classes: str = setting("", "Labels or class numbers to keep, such as person,car; empty is all.")
    labels: str = setting(
        "", "A text, YAML or JSON file of class names, or coco; empty is the model's.", live=False
    )
    layout: str = setting(
        "auto", "The network's family, where it is unclear.", choices=("auto", *LAYOUTS), live=False
    )
    input_size: str = setting(
        "", "For a network that takes any size: 640, or width and height as 640x384.", live=False
    )
    trim_padding: bool = setting(
        False,
        "Run a raw YOLOX without the padding around the frame: faster, with slightly other scores.",
        live=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.wanted_size()

    def wanted_size(self) -> tuple[int, int] | None:
        if not (text := self.input_size.strip()):
            return None
        if match := re.fullmatch(r"(\d{1,5})(?:\s*[xX,\u00d7 ]\s*(\d{1,5}))?", text):
            width, height = int(match[1]), int(match[2] or match[1])
            if width in _SIDES and height in _SIDES:
                return width, height
        raise SettingError(
            f"input_size must be a side such as 640, or a width and height such as 640x384, "
            f"from {_SIDES[0]} to {_SIDES[-1]}, not {self.input_size!r}"
        )
