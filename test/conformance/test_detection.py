"""The detector on each executor, and on the CPU's provider through an accelerator's lines."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from detection.exported import exported_yolo
from detection.tiny_models import (
    LABELS,
    SCORES,
    cell_frames,
    convolutional_yolox,
    square_detector,
    square_frame,
)
from tiercel.detection import cuda
from tiercel.detection import detector as detector_module
from tiercel.detection.cpu import CpuNetwork
from tiercel.detection.detector import Detector
from tiercel.detection.settings import DetectorSettings
from tiercel.errors import DeviceError, ExecutorError
from tiercel.models.sessions import open_session
from tiercel.pipeline.cameras.links import local_links

HAS_PROVIDER = cuda.PROVIDER in onnxruntime.get_available_providers()
ON_A_GPU = [
    pytest.mark.cuda,
    pytest.mark.gpu,
    pytest.mark.skipif(not HAS_PROVIDER, reason="needs onnxruntime-gpu"),
]
PATIENCE = 60  # only a failing test waits this long


def stand_in(monkeypatch, network):
    monkeypatch.setitem(detector_module._EXECUTORS, "cuda", network)
    monkeypatch.setitem(detector_module._OPENERS, "cuda", lambda: None)


@pytest.fixture(params=["cpu_provider", pytest.param("cuda_provider", marks=ON_A_GPU)])
def accelerator(request, monkeypatch):
    if request.param == "cpu_provider":
        stand_in(monkeypatch, CpuNetwork)
    return "cuda"


def frame_with_cell(index, size=(256, 256)):
    return square_frame((32 * (index % 8), 32 * (index // 8), 32, 32), size)


def detect_together(detector, frames, monkeypatch, then=lambda: None):
    """Hold the first run until all other calls wait. Returns futures, and each run's batch."""
    batches, entered, release, run = [], threading.Event(), threading.Event(), CpuNetwork.run

    def held(network, inputs):
        batches.append(len(inputs["images"]))
        if entered.is_set():
            then()
        entered.set()
        assert release.wait(PATIENCE)
        return run(network, inputs)

    with monkeypatch.context() as patch, ThreadPoolExecutor(len(frames)) as pool:
        patch.setattr(CpuNetwork, "run", held)
        futures = [pool.submit(detector.detect, frames[0])]
        assert entered.wait(PATIENCE)
        futures += [pool.submit(detector.detect, frame) for frame in frames[1:]]
        while len(detector._batcher._waiting) < len(frames) - 1 and not futures[0].done():
            release.wait(0.001)
        release.set()
    return futures, batches


@pytest.mark.parametrize("form", ["yolov8", "yolov7_nms", "detr", "rtdetr_deployed"])
def test_each_kind_of_head_finds_what_it_does_on_the_cpu(accelerator, tmp_path, form):
    path, frame = square_detector(tmp_path / "m.onnx", form), square_frame((50, 200, 150, 100))
    (expected,), (found,) = (Detector(path, executor=x).detect(frame) for x in ("cpu", accelerator))
    assert (found.label, found.score) == (LABELS[0], pytest.approx(SCORES[0], abs=1e-3))
    assert found.box == pytest.approx(expected.box, abs=0.1)


@pytest.mark.parametrize(
    ("form", "activation"),
    [("yolox", "silu"), ("yolox_legacy", "relu"), ("yolov8", "silu"), ("yolov8", "leaky")],
)
def test_the_dpus_arithmetic_finds_what_the_cpu_does(tmp_path, form, activation):
    path, folder = exported_yolo(tmp_path, form, activation)
    on_cpu = Detector(path, executor="cpu", layout=form)
    on_dpu = Detector(executor="kv260_sim", dpu_folder=folder, trim_padding=True)
    assert (on_dpu.executor, on_dpu.layout, on_dpu.input_size) == ("kv260_sim", form, (96, 64))
    frames = [each.repeat(3, 0).repeat(3, 1) for each in cell_frames(4, seed=9)]
    with ThreadPoolExecutor(len(frames)) as pool:
        results = list(pool.map(on_dpu.detect, frames))
    for frame, found in zip(frames, results, strict=True):
        expected = on_cpu.detect(frame)
        assert len(found) == len(expected) == 2
        for wanted in expected:
            nearest = max(found, key=lambda each: each.box.iou(wanted.box))
            assert nearest.box.iou(wanted.box) > 0.9
            assert nearest.score == pytest.approx(wanted.score, abs=0.05)


@pytest.mark.parametrize(("axis", "runs"), [("batch", [1, 8, 4]), (4, [4, 4, 4, 4])])
def test_calls_that_overlap_share_a_run_and_each_gets_its_own_answer(
    accelerator, tmp_path, monkeypatch, axis, runs
):
    path = convolutional_yolox(tmp_path / "m.onnx", batch=axis)
    detector, frames = Detector(path, executor=accelerator), list(map(frame_with_cell, range(12)))
    futures, batches = detect_together(detector, frames, monkeypatch)
    assert batches == runs
    for index, future in enumerate(futures):
        (found,) = future.result()
        assert found.box == pytest.approx((32 * (index % 8), 32 * (index // 8), 32, 32), abs=0.1)


def test_only_pictures_of_one_size_share_a_run(accelerator, tmp_path, monkeypatch):
    path = convolutional_yolox(tmp_path / "m.onnx", batch="batch")
    detector = Detector(path, executor=accelerator, trim_padding=True)
    frames = [frame_with_cell(index, (256, 96 + 64 * (index % 2))) for index in range(5)]
    futures, batches = detect_together(detector, frames, monkeypatch)
    assert batches == [1, 2, 2]
    assert [round(each.result()[0].box.x) for each in futures] == [0, 32, 64, 96, 128]


def test_a_failed_run_fails_all_its_calls_and_no_later_one(accelerator, tmp_path, monkeypatch):
    def fail():
        raise DeviceError("lost")

    path = convolutional_yolox(tmp_path / "m.onnx", batch="batch")
    detector, frames = Detector(path, executor=accelerator), [frame_with_cell(1)] * 4
    futures, _ = detect_together(detector, frames, monkeypatch, fail)
    assert [type(each.exception()) for each in futures] == [type(None), *[DeviceError] * 3]
    assert detector.detect(frames[0]) == futures[0].result()


def test_the_scheduler_gets_enough_threads_for_a_batch_if_the_model_has_one(accelerator, tmp_path):
    free = convolutional_yolox(tmp_path / "free.onnx", batch="batch")
    settings = DetectorSettings(model=str(free), executor=accelerator)
    assert (len(local_links(settings)), len(local_links(settings, 5))) == (8, 5)
    assert Detector(free, executor="cpu").batch_limit == 1
    for path in (
        convolutional_yolox(tmp_path / "one.onnx"),
        square_detector(tmp_path / "reads_only_the_first.onnx", batch="batch"),
    ):
        assert Detector(path, executor=accelerator).batch_limit == 1


def test_a_network_that_mixes_up_its_batch_is_not_batched(tmp_path, monkeypatch):
    class Reversing(CpuNetwork):
        def run(self, inputs):
            return {name: each[::-1] for name, each in super().run(inputs).items()}

    stand_in(monkeypatch, Reversing)
    path = convolutional_yolox(tmp_path / "m.onnx", batch="batch")
    assert Detector(path, executor="cuda").batch_limit == 1


@pytest.mark.parametrize("form", ["yolov8", "detr"])
def test_a_wrong_first_result_is_refused(tmp_path, monkeypatch, form):
    class Drifting(CpuNetwork):
        def run(self, inputs):
            return {name: each * np.float32(0.9) for name, each in super().run(inputs).items()}

    stand_in(monkeypatch, Drifting)
    with pytest.raises(DeviceError, match="detection on cuda disagrees with the CPU"):
        Detector(square_detector(tmp_path / "m.onnx", form), executor="cuda")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_an_absent_provider_is_an_error_even_when_onnx_runtime_gives_way(tmp_path):
    path = convolutional_yolox(tmp_path / "m.onnx")
    if HAS_PROVIDER:
        pytest.skip("this ONNX Runtime has the provider")
    with pytest.raises(ExecutorError, match=r"no cuda executor for detection.*onnxruntime-gpu"):
        Detector(path, executor="cuda")
    with pytest.raises(ExecutorError, match="gave way to the CPU"):
        cuda.CudaNetwork(path, 1)


def test_convolutions_left_to_the_cpu_are_an_error_where_onnx_runtime_tells(tmp_path):
    cuda.refuse_heavy_work_on_cpu(
        open_session(square_detector(tmp_path / "light.onnx"), record_placement=True)
    )
    session = open_session(convolutional_yolox(tmp_path / "m.onnx"), record_placement=True)
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 24):
        with pytest.raises(ExecutorError, match="leaves this model's Conv to the CPU"):
            cuda.refuse_heavy_work_on_cpu(session)
    else:
        cuda.refuse_heavy_work_on_cpu(session)
