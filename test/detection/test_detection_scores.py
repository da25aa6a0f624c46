import json

import cv2
import numpy as np
import pytest

from detection.tiny_models import cells, constant_model, square_detector, square_frame
from tiercel.box import Box
from tiercel.detection.coco import COCO_BY_ID, COCO_LABELS
from tiercel.detection.detector import Detector
from tiercel.detection.result import Detection
from tiercel.errors import SourceError
from tiercel.evaluation import detection_bench
from tiercel.evaluation.detection_accuracy import Annotation, load_coco, score
from tiercel.evaluation.detection_recipes import LAYOUTS, PlainYolo

NEAR, FAR = Box(0, 0, 100, 100), Box(200, 0, 100, 100)


def cat(box, confidence):
    return Detection(box, "cat", confidence)


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        ([cat(NEAR, 0.9)], [(NEAR, "cat")], (1, 1)),
        ([], [(NEAR, "cat")], (0, 0)),
        # An overlap of 0.72 passes five thresholds of the ten.
        ([cat(Box(0, 0, 100, 72), 0.9)], [(NEAR, "cat")], (0.5, 1)),
        ([cat(FAR, 0.9), cat(NEAR, 0.8)], [(NEAR, "cat")], (0.5, 0.5)),
        ([cat(NEAR, 0.9), Detection(FAR, "owl", 1)], [(NEAR, "cat"), (FAR, "dog")], (0.5, 0.5)),
        # 51 of the 101 recalls have a precision of 1; the repeat leaves the others 2/3.
        (
            [cat(NEAR, 0.9), cat(NEAR, 0.8), cat(FAR, 0.7)],
            [(NEAR, "cat"), (FAR, "cat")],
            [(51 + 50 * 2 / 3) / 101] * 2,
        ),
        (
            [cat(Box(210, 0, 9, 9), 0.9), cat(Box(250, 0, 9, 9), 0.9), cat(NEAR, 0.8)],
            [(NEAR, "cat"), (FAR, "cat", True)],
            (1, 1),
        ),
        ([cat(FAR, 0.9)] * 100 + [cat(NEAR, 0.8)], [(NEAR, "cat")], (0, 0)),
    ],
)
def test_average_precision(found, truth, expected):
    assert score([found], [[Annotation(*each) for each in truth]]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("layout", ["yolox", "yolov5", "yolov8"])
def test_crowded_outputs_are_read_as_the_plain_recipe_reads_them(tmp_path, layout):
    rng = np.random.default_rng(0)
    grid = np.tile(cells((128, 128)), (3 if layout == "yolov5" else 1, 1))
    boxes = rng.uniform(0, 1.5, (len(grid), 4))
    if layout != "yolox":
        boxes = np.c_[grid[:, :2] + boxes[:, :2] / 2, np.exp(boxes[:, 2:])] * grid[:, 2:]
    rows = np.c_[boxes, rng.random((len(grid), 4))].astype(np.float32)
    output = (rows.T if layout == "yolov8" else rows)[None]
    path = constant_model(tmp_path / "m.onnx", {"output": output}, {"x": (1, 3, 128, 128)})
    frame = square_frame(size=(256, 256))
    whole = Box(0, 0, 256, 256)
    for min_score, max_overlap in rng.uniform(0, 0.7, (8, 2)):
        detector = Detector(path, min_score=min_score, max_overlap=max_overlap)
        plain = PlainYolo(lambda _: output, layout, (128, 128), detector.labels, detector.settings)
        expected = plain.detect(frame)
        assert len(expected) > 10
        found = detector.detect(frame)
        assert [each.label for each in found] == [each.label for each in expected]
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.score == pytest.approx(theirs.score)
            inside = pytest.approx(theirs.box.overlap(whole), rel=1e-3)
            assert (ours.box.overlap(theirs.box), ours.box.width * ours.box.height) == (
                inside,
                inside,
            )


@pytest.fixture
def squares(tmp_path):
    (tmp_path / "val").mkdir()
    (tmp_path / "annotations").mkdir()
    boxes = [(40, 20, 100, 80), (10, 100, 200, 60)]
    for at, box in enumerate(boxes):
        cv2.imwrite(str(tmp_path / "val" / f"{at}.png"), square_frame(box, (256, 192)))
    index = {
        "categories": [{"id": 7, "name": "white"}],
        "images": [{"id": at, "file_name": f"{at}.png"} for at in range(2)],
        "annotations": [{"image_id": at, "category_id": 7, "bbox": boxes[at]} for at in range(2)],
    }
    (tmp_path / "annotations" / "instances_val.json").write_text(json.dumps(index))
    return load_coco(tmp_path / "val")


@pytest.mark.parametrize("form", [*LAYOUTS, "yolox_decoded", "detr"])
def test_the_accuracy_table(tmp_path, squares, form):
    model = square_detector(tmp_path / "m.onnx", form)
    table = detection_bench.accuracy(model, squares, lambda items, _: items)
    assert [row[1:] for row in table.rows] == [(1, 1)] * (1 if form == "detr" else 2)


def test_the_speed_table(tmp_path, monkeypatch):
    monkeypatch.setattr(detection_bench, "set_threads", lambda _: None)
    table = detection_bench.speed(square_detector(tmp_path / "m.onnx"), [square_frame()], 3)
    names = [row[0].strip() for row in table.rows]
    assert names[:5] == [
        "Tiercel",
        "preprocess",
        "network",
        "postprocess",
        "The makers', ONNX Runtime",
    ]


def test_missing_annotations(tmp_path):
    with pytest.raises(SourceError, match=r"instances_val\.json"):
        load_coco(tmp_path / "val")


def test_our_coco_names_are_cocos(data):
    index = json.loads((data / "coco/annotations/instances_val2017.json").read_text())
    assert tuple(COCO_BY_ID[each["id"]] for each in index["categories"]) == COCO_LABELS
    assert tuple(each["name"] for each in index["categories"]) == COCO_LABELS
