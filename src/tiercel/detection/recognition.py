"""Tell a network's family from what it returns for a blank picture.

Declared shapes are not enough: they may be symbolic, and several families share one.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.detection.coco import COCO_BY_ID, COCO_LABELS
from tiercel.detection.description import Description, wrong_task
from tiercel.detection.heads import (
    BatchListHead,
    Floats,
    GridHead,
    Head,
    ListHead,
    QueryHead,
    Size,
    SplitListHead,
    grid_cells,
)
from tiercel.detection.network import Tensors
from tiercel.detection.ports import MASK, SIZES
from tiercel.models.errors import ModelError

# Outputs of boxes and logits: transformers' names, the original DETR's, and RF-DETR's.
_QUERY_OUTPUTS = (("pred_boxes", "logits"), ("pred_boxes", "pred_logits"), ("dets", "labels"))
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16, 32, 64), (16, 32))
_ANCHORS_A_CELL, _STOCK_LIST_ROWS = 3, 300
_ROUNDING = 0.02  # by which a quantised score or share may leave its range

Readings = dict[str, Head]  # by layout


@dataclass(frozen=True)
class Probe:
    """A network's outputs for a blank canvas, and what else is known of it."""

    outputs: Tensors
    canvas: Size
    description: Description
    further_inputs: Collection[str]


def recognise(probe: Probe, layout: str) -> tuple[str, Head]:
    """The layout, which is checked if it is not `auto`, and the head that reads the outputs."""
    possible, likely = _readings(probe)
    found = ", ".join(f"{name} {list(np.shape(each))}" for name, each in probe.outputs.items())
    if not possible:
        canvas = f"{probe.canvas[0]}x{probe.canvas[1]}"
        raise ModelError(f"its outputs at {canvas}, {found}, are those of no known detector")
    options = " or ".join(possible)
    if layout == "auto":
        if likely is None or likely not in possible:
            raise ModelError(
                f"its outputs, {found}, leave its family unclear: set layout to {options}"
            )
        layout = likely
    if layout not in possible:
        raise ModelError(f"its outputs, {found}, do not fit layout {layout}: set it to {options}")
    return layout, possible[layout]


def query_outputs(outputs: Tensors) -> tuple[str, str] | None:
    for boxes, logits in _QUERY_OUTPUTS:
        first, second = np.shape(outputs.get(boxes, 0)), np.shape(outputs.get(logits, 0))
        if first[2:] == (4,) and len(second) == 3 and first[:2] == second[:2]:
            return boxes, logits
    return None


def _readings(probe: Probe) -> tuple[Readings, str | None]:
    """Every way to read the outputs, and the one that the evidence points to."""
    outputs = probe.outputs
    if names := query_outputs(outputs):
        return _query_readings(probe, *names)
    if set(outputs) == set(SplitListHead.OUTPUTS) and np.shape(outputs["boxes"])[2:] == (4,):
        return {"rtdetr": SplitListHead()}, "rtdetr" if SIZES in probe.further_inputs else None
    # Older YOLOv5 exports also return each level's undecoded map.
    tables = {name: each for name, each in outputs.items() if np.ndim(each) != 5}
    ranks = sorted(np.ndim(each) for each in tables.values())
    if ranks == [3, 4]:
        raise wrong_task("segment")
    if ranks not in ([2], [3]):
        return {}, None
    ((name, output),) = tables.items()
    if output.ndim == 3:
        return _table_readings(probe, name, output[0].astype(np.float32))
    # A list for a blank picture is empty, or else its rows start with a picture's number.
    if output.shape[1] == 7 and _are_whole(output[:, [0, 5]]):
        return {"end_to_end": BatchListHead(name)}, "end_to_end"
    raise wrong_task("classify")


def _query_readings(probe: Probe, boxes: str, logits: str) -> tuple[Readings, str | None]:
    values = probe.outputs[logits][0]
    count = values.shape[1]
    sigmoid = QueryHead(boxes, logits, count, "sigmoid")
    possible: Readings = {"detr_sigmoid": sigmoid, "rtdetr": sigmoid}
    if count > 1:
        possible = {"detr": QueryHead(boxes, logits, count - 1, "softmax"), **possible}
    # With nothing to see, a softmax favours its last class, and a sigmoid is sure of none.
    last_wins = count > 1 and np.mean(values.argmax(axis=1) == count - 1) > 0.5
    sure = np.median(values.max(axis=1)) > 0
    named = probe.description.class_count
    if last_wins and (sure or count - 1 == (named or len(COCO_BY_ID))):
        return possible, "detr"
    if sure or (last_wins and named != count and boxes != "dets"):
        return possible, None
    normalised = probe.description.normalised
    if normalised is None and (boxes == "dets" or count == len(COCO_BY_ID)):
        normalised = True
    elif normalised is None and count == len(COCO_LABELS) and MASK not in probe.further_inputs:
        normalised = False
    return possible, None if normalised is None else "detr_sigmoid" if normalised else "rtdetr"


def _table_readings(probe: Probe, name: str, table: Floats) -> tuple[Readings, str | None]:
    listed = _list_readings(probe, name, table)
    # At some sizes, such as 320x192, a grid has as many cells as a stock list has rows.
    if listed[0] and len(table) == _STOCK_LIST_ROWS:
        return listed
    return _grid_readings(probe, name, table) or listed


def _grid_readings(probe: Probe, name: str, table: Floats) -> tuple[Readings, str | None] | None:
    grids = {len(grid_cells(probe.canvas, strides)): strides for strides in _STRIDES}
    rows, columns = table.shape
    if columns in grids and rows > 4 and _in_pixels(table[0], probe.canvas):
        _check_scores(table[4:])
        if rows > 5 and np.median(abs(table[-1])) > _ROUNDING + 10 * np.median(table[4:-1]):
            raise wrong_task("obb")  # scores are near 0 on a blank picture, but an angle is not
        return {"yolov8": GridHead(name, rows - 4, False, True)}, "yolov8"
    if rows in grids and columns > 4:
        _check_scores(table[:, 4:])
        return _cell_readings(probe, name, table, grids[rows])
    if rows / _ANCHORS_A_CELL in grids and columns > 5:
        _check_scores(table[:, 4:])
        head = GridHead(name, columns - 5, True, False)
        return ({"yolov5": head} if _in_pixels(table[:, 0], probe.canvas) else {}), "yolov5"
    return None


def _list_readings(probe: Probe, name: str, table: Floats) -> tuple[Readings, str | None]:
    columns, cells = table.shape[1], {len(grid_cells(probe.canvas, each)) for each in _STRIDES}
    # A last column of whole numbers holds classes, not scores.
    is_list = columns == 6 and _are_scores(table[:, 4]) and _are_whole(table[:, 5])
    shares = (
        columns > 4 and columns not in cells and table[:, :4].any() and _are_scores(table[:, :4])
    )
    if is_list and not shares:
        return {"end_to_end": ListHead(name)}, "end_to_end"
    if shares and (is_list or _are_scores(table[:, 4:])):
        # Only Ultralytics' RT-DETR is known to give this, and it always names its classes.
        reading = ListHead(name, True) if is_list else QueryHead(name, name, columns - 4, "none")
        return {"rtdetr": reading}, "rtdetr" if probe.description.names else None
    return {}, None


def _cell_readings(
    probe: Probe, name: str, table: Floats, strides: tuple[int, ...]
) -> tuple[Readings, str | None]:
    """A row for each cell: YOLOX, decoded or not; YOLOv6; or a YOLOv8 that was transposed."""
    columns, across = table.shape[1], table[:, 0]
    decoded = _in_pixels(across, probe.canvas)
    cells = grid_cells(probe.canvas, strides)
    shares = (cells[:, 0] + 0.5) * cells[:, 2] / probe.canvas[0]
    possible: Readings = {}
    if not decoded and np.abs(across - shares).mean() < 0.1:
        return possible, None
    if columns > 5:
        head = GridHead(name, columns - 5, True, False, () if decoded else strides)
        layouts = ("yolox", "yolox_legacy", "yolov5") if decoded else ("yolox", "yolox_legacy")
        possible = dict.fromkeys(layouts, head)
    if not decoded:
        return possible, "yolox"
    possible["yolov8"] = GridHead(name, columns - 4, False, False)
    if (table[:, 4] == 1).all():  # YOLOv6 has no objectness, and fills its place with ones
        return possible, "yolov5"
    if probe.description.class_count == columns - 4:
        return possible, "yolov8"
    stock = name == "output" and columns != 4 + len(COCO_LABELS)
    return possible, "yolox" if stock else None


def _check_scores(values: Floats) -> None:
    if not _are_scores(values):
        raise ModelError(
            "its output has more than boxes and scores from 0 to 1, as that of a pose, "
            "segmentation or oriented-box network does: export a detection model instead"
        )


def _are_scores(values: NDArray[Any]) -> bool:
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def _are_whole(values: NDArray[Any]) -> bool:
    return bool((values == np.round(values)).all())


def _in_pixels(across: Floats, canvas: Size) -> bool:
    """Decoded centres follow their cells across the canvas; offsets and shares stay near 0."""
    return bool(np.median(across) > canvas[0] / 4)
