"""What a model's makers say about it, in its metadata and in files beside it."""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiercel.detection.scaling import Scaling
from tiercel.models.errors import ModelError

_TASKS = {
    "segment": "a segmentation",
    "pose": "a pose",
    "classify": "a classification",
    "obb": "an oriented-box",
}
_LAYOUT, _BOUNDS = "tiercel_layout", "tiercel_bounds"
_LONGEST_LITERAL = 1 << 20


@dataclass(frozen=True)
class Description:
    """Each is None where nothing is said."""

    names: object = None
    size: tuple[int, int] | None = None
    normalised: bool | None = None
    stride: int | None = None  # only Ultralytics gives it
    bounds: tuple[int, int] | None = None  # on the long and the short side, in place of a size
    layout: str | None = None  # only a file of ours gives it

    @property
    def class_count(self) -> int | None:
        return len(self.names) if isinstance(self.names, list | dict) else None


def as_metadata(layout: str, labels: Sequence[str], scaling: Scaling) -> dict[str, str]:
    """What a copy of a model needs once it is parted from its configs and its user's settings."""
    width, height = scaling.width, scaling.height
    size = (
        {_BOUNDS: [width, height]} if scaling.mode == "fit_turned" else {"imgsz": [height, width]}
    )
    names = {"names": dict(enumerate(labels))} if labels else {}
    return {_LAYOUT: layout} | {key: repr(value) for key, value in {**size, **names}.items()}


def from_metadata(metadata: Mapping[str, str]) -> Description:
    """Ultralytics writes Python literals; YOLOv5 writes only `names` and `stride`."""
    task = metadata.get("task", "detect")
    if task in _TASKS or ("stride" in metadata and task != "detect"):
        raise wrong_task(task)
    names, size, stride = (_literal(metadata, key) for key in ("names", "imgsz", "stride"))
    return Description(
        names,
        _size(size[::-1] if isinstance(size, list) else None),
        stride=stride if isinstance(stride, int) and stride > 0 else None,
        bounds=_size(_literal(metadata, _BOUNDS)),
        layout=metadata.get(_LAYOUT),
    )


def from_transformers_files(model: Path) -> Description:
    """Their exports have configs beside the model, or beside its `onnx` folder."""
    folder = model.parent.parent if model.parent.name == "onnx" else model.parent
    config, processor = _json(folder / "config.json"), _json(folder / "preprocessor_config.json")
    if "model_type" not in config:
        return Description()
    size = processor["size"] if isinstance(processor.get("size"), dict) else {}
    return Description(
        config.get("id2label"),
        _size([size.get("width"), size.get("height")]),
        processor.get("do_normalize"),
        bounds=_size([size.get("longest_edge"), size.get("shortest_edge")]),
    )


def wrong_task(task: str) -> ModelError:
    kind = _TASKS.get(task, f"a {task}")
    return ModelError(f"it is {kind} network: export a detection model instead")


def _literal(metadata: Mapping[str, str], key: str) -> Any:
    text = metadata.get(key, "None")
    try:
        return ast.literal_eval(text[:_LONGEST_LITERAL])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _size(sides: object) -> tuple[int, int] | None:
    if isinstance(sides, list) and len(sides) == 2 and all(isinstance(side, int) for side in sides):
        return sides[0], sides[1]
    return None


def _json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {error}") from None
    return content if isinstance(content, dict) else {}
