import json
import signal
import subprocess
import sys
import time

import cv2
import pytest

from detection.tiny_models import square_detector, square_frame
from tiercel.cli.app import main
from tiercel.detection.detector import Detector
from tiercel.errors import DeviceError
from tiercel.evaluation.clips import write_video

BOXES = (40, 20, 60, 80), (200, 100, 80, 40)
OPTIONS = "--model", "square.onnx", "--out", "found.jsonl", "--deadline", "30"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    square_detector(tmp_path / "square.onnx")
    for at, box in enumerate(BOXES):
        write_video([square_frame(box, (320, 240))] * 10, tmp_path / f"{at}.mp4", 25)


def lines(tmp_path):
    return [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]


def test_each_input_is_a_channel_with_boxes_in_its_own_pixels(tmp_path, capsys):
    assert main(["detect", "0.mp4", "1.mp4", *OPTIONS]) == 0
    results = lines(tmp_path)
    assert {(each["channel"], each["frame"]) for each in results} >= {(0, 9), (1, 9)}
    for each in results:
        (found,) = each["detections"]
        assert found["box"] == pytest.approx(BOXES[each["channel"]], abs=3)
        assert (found["label"], found["score"]) == ("white", 0.9)
        assert each["frame"] / 25 <= each["captured"] < each["finished"]
    assert f"{len(results)} results on cpu" in capsys.readouterr().out
    assert main(["detect", "0.mp4", *OPTIONS]) == 1
    assert lines(tmp_path) == results


def test_every_frame_of_a_folder_is_served_by_name(tmp_path):
    (tmp_path / "photos").mkdir()
    for at in range(12):
        cv2.imwrite(f"photos/p{at}.png", square_frame(size=(64 + at, 48)))
    assert main(["detect", "photos", "--every-frame", *OPTIONS]) == 0
    assert [each["name"] for each in lines(tmp_path)] == [f"p{at}" for at in range(12)]


def test_a_broken_input_fails_the_command_and_the_other_results_are_kept(tmp_path, capsys):
    (tmp_path / "1.mp4").write_text("[bold]")
    assert main(["detect", "0.mp4", "1.mp4", *OPTIONS]) == 1
    assert "error: channel 1 had no result: 1.mp4: it has no video" in capsys.readouterr().err
    assert {each["channel"] for each in lines(tmp_path)} == {0}


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--deadline", "0.001", *["0.mp4"] * 200], "deadline"),
        (["absent.mp4"], "no such file"),
        (["--out", "square.onnx", "--overwrite"], "named twice"),
    ],
)
def test_a_refusal_leaves_nothing(tmp_path, capsys, more, cause):
    assert main(["detect", "0.mp4", *OPTIONS, *more]) == 1
    assert cause in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 3


def test_a_full_disk_leaves_the_whole_lines(tmp_path):
    code = (
        "import resource, sys; from tiercel.cli.app import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); sys.exit(main())"
    )
    assert main(["detect", "0.mp4", *OPTIONS, "--out", "warm.jsonl"]) == 0  # kernels are cached
    command = [sys.executable, "-B", "-c", code, "detect", "0.mp4", "--loop", *OPTIONS]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "only the results so far" in result.stderr) == (1, True)
    assert len(lines(tmp_path)) > 3


def test_ctrl_c_finishes_the_file(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "tiercel", "detect", "0.mp4", "--loop", *OPTIONS]
    ) as child:
        while child.poll() is None and not any(
            each.stat().st_size > 2000 for each in tmp_path.glob(".found*")
        ):
            time.sleep(0.05)
        child.send_signal(signal.SIGINT)
    assert child.returncode == 0
    assert lines(tmp_path)[-1]["frame"] > 10


def test_a_device_fault_ends_the_command_and_keeps_the_results_so_far(
    tmp_path, capsys, monkeypatch
):
    served, detect = [], Detector.detect

    def failing(detector, frame, clock=None):
        if frame.shape[1] == 320:  # not a warm-up
            served.append(frame)
        if len(served) > 3:
            raise DeviceError("the GPU is lost")
        return detect(detector, frame, clock)

    monkeypatch.setattr(Detector, "detect", failing)
    assert main(["detect", "0.mp4", "--every-frame", *OPTIONS]) == 1
    assert "has only the results so far: the GPU is lost" in capsys.readouterr().err
    assert (len(lines(tmp_path)), len(served)) == (3, 4)
