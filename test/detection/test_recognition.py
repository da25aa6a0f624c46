import json

import numpy as np
import pytest

from detection.tiny_models import cells, constant_model, square_detector, square_frame
from tiercel.detection.description import as_metadata
from tiercel.detection.detector import Detector
from tiercel.models.errors import ModelError

GRID = cells((64, 64))
CENTRES = np.c_[(GRID[:, :2] + 0.5) * GRID[:, 2:], GRID[:, 2], GRID[:, 2]]
MASKED = {"pixel_values": (1, 3, 64, 64), "pixel_mask": (1, 64, 64)}


def table(scores, boxes=CENTRES, value=0.01):
    return np.c_[boxes, np.full((len(boxes), scores), value)][None]


def queries(classes, last=-5.0):
    logits = np.full((1, 10, classes), -5.0)
    logits[..., -1] = last
    return {"logits": logits, "pred_boxes": np.full((1, 10, 4), 0.5)}


@pytest.mark.parametrize(
    ("outputs", "layout", "count", "second"),
    [
        ({"output": table(81, CENTRES * 0)}, "yolox", 80, "bicycle"),
        ({"output": table(81)}, "yolox", 80, "bicycle"),
        ({"output": table(81, np.tile(CENTRES, (3, 1)))}, "yolov5", 80, "bicycle"),
        (
            {"y": table(3, np.tile(CENTRES, (3, 1))), "map": np.zeros((1, 3, 8, 8, 7))},
            "yolov5",
            2,
            "1",
        ),
        ({"output0": table(3).swapaxes(1, 2)}, "yolov8", 3, "1"),
        (queries(92, last=8), "detr", 91, "person"),
        (queries(92, last=-1), "detr", 91, "person"),
        (queries(91), "detr_sigmoid", 91, "person"),
        (queries(80), "rtdetr", 80, "bicycle"),
    ],
)
def test_exports_without_metadata(tmp_path, outputs, layout, count, second):
    detector = Detector(constant_model(tmp_path / "m.onnx", outputs))
    assert (detector.layout, len(detector.labels), detector.labels[1]) == (layout, count, second)


@pytest.mark.parametrize(
    ("boxes", "layout"), [(CENTRES, "yolox"), (np.tile(CENTRES, (3, 1)), "yolov5")]
)
def test_one_class_is_not_taken_for_a_finished_list(tmp_path, boxes, layout):
    rows = table(2, boxes, value=1.0)
    rows[..., 4] = 0.01
    assert Detector(constant_model(tmp_path / "m.onnx", {"output": rows})).layout == layout


@pytest.mark.parametrize(
    ("outputs", "inputs", "options"),
    [
        ({"output": table(80)}, None, "yolox or yolox_legacy or yolov5 or yolov8"),
        ({"y": table(3)}, None, "yolox or yolox_legacy or yolov5 or yolov8"),
        (queries(3), None, "detr or detr_sigmoid or rtdetr"),
        (queries(80, last=-1), None, "detr or detr_sigmoid or rtdetr"),
        (queries(80), MASKED, "detr or detr_sigmoid or rtdetr"),
        ({"y": np.full((1, 10, 9), 0.1)}, None, "rtdetr"),
    ],
)
def test_an_unclear_family_names_the_setting(tmp_path, outputs, inputs, options):
    path = constant_model(tmp_path / "m.onnx", outputs, inputs)
    with pytest.raises(ModelError, match=f"set layout to {options}$"):
        Detector(path)
    for layout in options.split(" or "):
        assert Detector(path, layout=layout).layout == layout


@pytest.mark.parametrize(
    ("outputs", "metadata", "message"),
    [
        ({"y": table(3).swapaxes(1, 2)}, {"task": "obb"}, "oriented-box network"),
        ({"y": table(3).swapaxes(1, 2)}, {"task": "depth", "stride": "32"}, "depth network"),
        ({"y": table(3), "protos": np.zeros((1, 32, 16, 16))}, {}, "a segmentation network"),
        ({"y": table(52, value=30).swapaxes(1, 2)}, {}, "that of a pose"),
        ({"y": table(3, value=[0.01, 0.01, 0.7]).swapaxes(1, 2)}, {}, "an oriented-box network"),
        ({"y": np.full((1, 1000), 0.001)}, {}, "classification network"),
        ({"y": np.full((1, 7), 0.14)}, {}, "classification network"),
        ({"y": np.zeros((1, 300, 57))}, {}, r"y \[1, 300, 57\], are those of no known"),
        ({"y": table(3, CENTRES / 64).swapaxes(1, 2)}, {}, "no known"),
        ({"y": table(3, CENTRES / 64)}, {}, "no known"),
        (
            {"y": table(3).swapaxes(1, 2)},
            {"names": "['a', 'b']"},
            "3 classes, but its own list has 2",
        ),
    ],
)
def test_other_networks_are_refused(tmp_path, outputs, metadata, message):
    with pytest.raises(ModelError, match=f"cannot detect with .*m.onnx: .*{message}"):
        Detector(constant_model(tmp_path / "m.onnx", outputs, metadata=metadata))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"images": (1, 3, 64, 64), "scale_factor": (1, 2)}, "takes images .*, scale_factor"),
        ({"words": (1, 64)}, "one batch of pictures"),
        ({"images": (1, 4, 64, 64)}, "4 channels"),
        ({"images": (1, 3, 64, 100_000)}, "pixels a side"),
    ],
)
def test_other_inputs_are_refused(tmp_path, inputs, message):
    with pytest.raises(ModelError, match=message):
        Detector(constant_model(tmp_path / "m.onnx", {"output": table(81)}, inputs))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layout": "yolov5"}, "do not fit layout yolov5: set it to yolox"),
        ({"input_size": 640}, "fixed at 128x128"),
        ({"labels": "coco"}, "2 classes, but COCO has 80"),
    ],
)
def test_settings_that_contradict_the_model(tmp_path, changes, message):
    with pytest.raises(ModelError, match=message):
        Detector(square_detector(tmp_path / "m.onnx", "yolox"), **changes)


def test_files_that_are_not_models(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for name in ("absent.onnx", "text.onnx", ""):
        with pytest.raises(ModelError, match=tmp_path.name):
            Detector(tmp_path / name)


def test_metadata_is_not_run(tmp_path):
    witness = tmp_path / "witness"
    path = square_detector(
        tmp_path / "m.onnx", metadata={"names": f"[open({str(witness)!r}, 'w')]"}
    )
    with pytest.raises(ModelError, match=r"class names are unusable.*set labels"):
        Detector(path)
    assert not witness.exists()


@pytest.mark.parametrize(("form", "normalised"), [("rtdetr", False), ("deformable_detr", True)])
def test_transformers_configs_are_followed(tmp_path, form, normalised):
    config = {"model_type": form, "id2label": {"1": "cherry", "0": "snow"}}
    processor = {"do_normalize": normalised, "size": {"height": 96, "width": 160}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (tmp_path / "onnx").mkdir()
    detector = Detector(square_detector(tmp_path / "onnx" / "m.onnx", form, None, metadata={}))
    assert detector.scaled_size(500, 500) == (160, 96)
    (found,) = detector.detect(square_frame((100, 100, 200, 100)))
    assert (found.label, found.box) == ("snow", pytest.approx((100, 100, 200, 100), abs=5))


def test_a_detrs_bounds_and_names_travel_in_a_copys_metadata(tmp_path):
    config = {"model_type": "yolos", "id2label": {"1": "cherry", "0": "snow"}}
    processor = {"size": {"shortest_edge": 96, "longest_edge": 160}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    original = Detector(square_detector(tmp_path / "m.onnx", "detr", None, metadata={}))
    (tmp_path / "apart").mkdir()
    metadata = as_metadata(original.layout, original.labels, original.scaling)
    copy = Detector(square_detector(tmp_path / "apart" / "m.onnx", "detr", None, metadata=metadata))
    for each in (original, copy):
        assert (each.scaled_size(300, 400), each.labels) == ((96, 128), ("snow", "cherry"))


@pytest.mark.parametrize("size", [(320, 192), (160, 128), (320, 320)])
@pytest.mark.parametrize("kept", [1, 300])
def test_a_list_with_as_many_rows_as_a_grid_has_cells_is_a_list(tmp_path, size, kept):
    rows = np.zeros((1, 300, 6))
    rows[0, :kept] = 10, 20, 110, 100, 0.01, 0
    rows[0, 0, 4] = 0.9
    inputs = {"images": (1, 3, size[1], size[0])}
    detector = Detector(constant_model(tmp_path / "m.onnx", {"output0": rows}, inputs))
    (found,) = detector.detect(square_frame(size=size))
    assert (detector.layout, found.box) == ("end_to_end", pytest.approx((10, 20, 100, 80)))


def test_cocos_unused_numbers_are_not_reported(tmp_path):
    outputs = queries(91)
    outputs["logits"][0, 0, [12, 13, 14]] = 3, 2, 1
    found = Detector(constant_model(tmp_path / "m.onnx", outputs)).detect(square_frame())
    assert [each.label for each in found] == ["stop sign", "parking meter"]


def test_a_list_with_more_classes_than_labels(tmp_path):
    path = constant_model(tmp_path / "m.onnx", {"y": [[[0, 20, 30, 40, 0.9, 80]]]})
    with pytest.raises(ModelError, match="class 80, but there are only 80 labels"):
        Detector(path, labels="coco").detect(square_frame())
