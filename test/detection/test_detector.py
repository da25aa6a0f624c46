import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from detection.tiny_models import (
    LABELS,
    RED,
    SCORES,
    constant_model,
    convolutional_yolox,
    square_detector,
    square_frame,
)
from tiercel.detection.cpu import CpuNetwork
from tiercel.detection.detector import Detector
from tiercel.detection.scaling import MODES, Scaling
from tiercel.errors import ExecutorError, FrameError, SettingError
from tiercel.realtime.clock import StageClock

WHITE_BOX, RED_BOX = (50, 200, 150, 100), (400, 60, 100, 250)
FORMS = {
    "yolov5": "yolov5",
    "yolov6": "yolov5",
    "yolov7_nms": "end_to_end",
    "yolov8": "yolov8",
    "yolov8_transposed": "yolov8",
    "end_to_end": "end_to_end",
    "yolox": "yolox",
    "yolox_decoded": "yolox",
    "detr": "detr",
    "rf_detr": "detr_sigmoid",
    "rtdetr_deployed": "rtdetr",
    "rtdetr_listed": "rtdetr",
    "rtdetr_joined": "rtdetr",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return square_detector(tmp_path_factory.mktemp("models") / "squares.onnx")


def two_squares():
    return np.maximum(square_frame(WHITE_BOX), square_frame(RED_BOX, colour=RED))


def assert_finds_both(detector, tolerance=6):
    white, red = detector.detect(two_squares())
    assert (white.label, red.label) == LABELS
    assert (white.score, red.score) == pytest.approx(SCORES, abs=1e-3)
    assert white.box == pytest.approx(WHITE_BOX, abs=tolerance)
    assert red.box == pytest.approx(RED_BOX, abs=tolerance)


@pytest.mark.parametrize(("form", "layout"), FORMS.items())
def test_each_family_needs_no_setting(tmp_path, form, layout):
    detector = Detector(square_detector(tmp_path / "m.onnx", form, (192, 128)))
    assert (detector.layout, detector.input_size, detector.labels) == (layout, (192, 128), LABELS)
    assert_finds_both(detector)
    assert detector.detect(square_frame()) == []


@pytest.mark.parametrize(
    ("form", "layout"),
    [("yolox_legacy", "yolox_legacy"), ("rtdetr", "rtdetr"), ("deformable_detr", "detr_sigmoid")],
)
def test_families_that_need_their_layout(tmp_path, form, layout):
    assert_finds_both(Detector(square_detector(tmp_path / "m.onnx", form), layout=layout))


@pytest.mark.parametrize("form", ["yolov8", "yolox"])
@pytest.mark.parametrize(
    "options",
    [
        {"dtype": np.float16},
        {"dtype": np.uint8, "channels_last": True},
        {"batch": 3},
        {"batch": "n"},
    ],
    ids=str,
)
def test_kinds_of_input(tmp_path, form, options):
    assert_finds_both(Detector(square_detector(tmp_path / "m.onnx", form, **options)))


@pytest.mark.parametrize(
    ("form", "changes", "metadata", "canvas"),
    [
        ("end_to_end", {}, {}, (512, 640)),
        ("end_to_end", {}, {"imgsz": "[192, 320]"}, (192, 256)),
        ("end_to_end", {"input_size": "320x160"}, {"imgsz": "[640, 640]"}, (160, 256)),
        ("end_to_end", {}, {"stride": "32"}, (480, 640)),
        ("detr", {}, {}, (800, 1066)),
        ("detr", {"input_size": 400}, {}, (300, 400)),
        ("rtdetr_deployed", {}, {}, (640, 640)),
    ],
)
def test_networks_that_take_any_size(tmp_path, form, changes, metadata, canvas):
    metadata = {"names": str(list(LABELS)), **metadata}
    path = square_detector(tmp_path / "m.onnx", form, None, metadata=metadata)
    detector = Detector(path, **changes)
    assert detector.network_input(two_squares())["images"].shape[2:] == canvas
    assert_finds_both(detector, tolerance=4)
    (upright,) = detector.detect(square_frame((20, 400, 100, 150), (300, 600)))
    assert upright.box == pytest.approx((20, 400, 100, 150), abs=5)


@pytest.mark.parametrize("form", ["yolov8", "yolox", "detr"])
def test_boxes_return_to_frames_of_any_shape(tmp_path, form):
    detector = Detector(square_detector(tmp_path / "m.onnx", form))
    rng = np.random.default_rng(0)
    for size in rng.integers(100, 700, (25, 2)):
        box = (*rng.integers(0, size // 2), *rng.integers(size // 4, size // 2))
        (found,) = detector.detect(square_frame(box, size))
        assert found.box == pytest.approx(box, abs=2 * size.max() / 128 + 1)


@pytest.mark.parametrize("mode", MODES)
def test_a_scaled_size_fits_keeps_its_shape_and_is_final(mode):
    rng = np.random.default_rng(0)
    for across, down, width, height in np.exp(rng.uniform(0, 9, (3000, 4))).astype(int).tolist():
        scaling = Scaling(across, down, mode)
        scaled = scaling.scaled_size(width, height)
        assert scaling.scaled_size(*scaled) == scaled
        assert 0 < min(scaled) <= min(across, down)
        assert max(scaled) <= max(across, down)
        if mode != "stretch":
            assert abs(scaled[0] * height - scaled[1] * width) <= max(width, height)


def test_a_frame_of_the_scaled_size_is_not_resized(model, monkeypatch):
    detector = Detector(model)
    size = pickle.loads(pickle.dumps(detector.scaling)).scaled_size(640, 480)
    assert size == detector.scaled_size(640, 480) == (128, 96)
    monkeypatch.delattr(cv2, "resize")
    assert detector.detect(square_frame((10, 20, 30, 40), size))[0].box == (10, 20, 30, 40)


def test_network_input_is_letterboxed_and_fresh(model):
    detector = Detector(model)
    frame = np.random.default_rng(0).integers(0, 256, (128, 77, 3), dtype=np.uint8)
    tensor = detector.network_input(frame)["images"]
    detector.network_input(square_frame())
    expected = np.pad(frame, ((0, 0), (25, 26), (0, 0)), constant_values=114)[:, :, ::-1] / 255
    np.testing.assert_allclose(tensor[0].transpose(1, 2, 0), expected, atol=1e-6)


def test_a_grey_network_is_given_grey(tmp_path):
    path = constant_model(tmp_path / "m.onnx", {"y": np.zeros((1, 9, 6))}, {"x": (1, 1, 64, 64)})
    tensor = Detector(path).network_input(square_frame((0, 0, 64, 64), (64, 64), RED))["x"]
    np.testing.assert_allclose(tensor, np.full((1, 1, 64, 64), 0.299), atol=0.003)


@pytest.mark.parametrize(
    ("trim", "size", "canvas"),
    [
        (False, (256, 150), (256, 256)),
        (True, (256, 150), (160, 256)),
        (True, (130, 256), (256, 160)),
    ],
)
def test_trimming_a_yolox_spares_it_the_padding(tmp_path, monkeypatch, trim, size, canvas):
    detector = Detector(convolutional_yolox(tmp_path / "m.onnx"), trim_padding=trim)
    given, run = [], CpuNetwork.run
    monkeypatch.setattr(CpuNetwork, "run", lambda self, x: given.append(x) or run(self, x))
    frame = square_frame((96, 64, 32, 32), size)
    assert [each.box for each in detector.detect(frame)] == [(96, 64, 32, 32)]
    assert given[0]["images"].shape[2:] == canvas
    assert detector.network_input(frame)["images"].shape[2:] == (256, 256)


@pytest.mark.parametrize("form", ["yolox", "yolox_decoded", "yolov8"])
def test_a_network_that_is_tied_to_its_size_is_not_trimmed(tmp_path, form):
    path = square_detector(tmp_path / "m.onnx", form, (192, 192))
    assert_finds_both(Detector(path, trim_padding=True))


def test_kinds_of_frame(model):
    detector = Detector(model)
    frame = square_frame((10, 20, 30, 40), (128, 96))
    frozen = np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape)
    padded = np.pad(frame, ((0, 0), (0, 5), (0, 0)))[:, :128]
    expected = detector.detect(frame)
    for kind in (frozen, padded, frame[:, :, 0], frame[:, :, :1], np.asfortranarray(frame)):
        assert detector.detect(kind) == expected
    assert frame.flags.writeable
    for size in ((1, 1), (8000, 1), (1, 8000)):
        assert detector.detect(square_frame(size=size)) == []
    with pytest.raises(FrameError, match="uint8"):
        detector.detect(frame.astype(float))


def test_threads_share_one_detector(model):
    detector = Detector(model, threads=1)
    frames = [square_frame((10 * at, 5 * at, 100, 100), (640, 300 + 9 * at)) for at in range(20)]
    expected = list(map(detector.detect, frames))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, frames * 10)) == expected * 10


@pytest.mark.parametrize(
    ("changes", "labels"),
    [
        ({"min_score": 0.85}, ["white"]),
        ({"max_detections": 1}, ["white"]),
        ({"max_overlap": 1}, ["white", "white", "red", "red"]),
        ({"classes": "Red", "max_detections": 1}, ["red"]),
        ({"classes": [1, "white"]}, ["white", "red"]),
    ],
)
def test_live_settings(model, changes, labels):
    detector = Detector(model)
    detector.configure(**changes)
    assert [each.label for each in detector.detect(two_squares())] == labels


def test_lists_are_clipped_and_cleaned_but_not_suppressed(tmp_path):
    rows = [
        [-10, 40, 30, 99, 0.5, 3],
        [-10, 41, 30, 99, 0.6, 3],
        [70, 0, 90, 20, 0.9, 0],
        [30, 30, 20, 40, 0.9, 0],
        [np.nan, 0, 20, 20, 0.9, 0],
        [0, 0, np.inf, 20, 0.9, 0],
    ]
    found = Detector(constant_model(tmp_path / "m.onnx", {"y": [rows]})).detect(
        square_frame(size=(64, 64))
    )
    assert [(each.box, each.label) for each in found] == [
        ((0, 41, 30, 23), "3"),
        ((0, 40, 30, 24), "3"),
    ]


def test_stages(model):
    clock = StageClock()
    detector = Detector(model)
    detector.warm_up()
    detector.detect(two_squares(), clock)
    assert list(clock.stages_ms) == ["preprocess", "network", "postprocess"]
    assert detector.executor == "cpu"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": "whit"}, "did you mean 'white'"),
        ({"classes": 2}, "the last class is 1"),
        ({"input_size": "big"}, "such as 640x384"),
        ({"input_size": "640x0"}, "from 32 to 4096"),
        ({"layout": "rtdetr"}, "layout is fixed"),
    ],
)
def test_a_refused_change_leaves_the_detector_as_it_was(model, changes, message):
    detector = Detector(model)
    with pytest.raises(SettingError, match=message):
        detector.configure(**changes)
    assert_finds_both(detector)


def test_a_missing_executor_is_an_error(model):
    with pytest.raises(ExecutorError, match="no kv260 executor"):
        Detector(model, executor="kv260")
