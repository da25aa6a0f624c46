import contextlib
import signal
import subprocess

import cv2
import pytest

pytest.importorskip("rclpy")

from detection.tiny_models import square_detector
from ros.rig import PATIENCE, scene

pytestmark = pytest.mark.upstream_launch


@contextlib.contextmanager
def launched(rig, name, *arguments):
    pytest.importorskip("launch_ros")
    command = ["ros2", "launch", "tiercel_perception", f"{name}.launch.py"]
    with subprocess.Popen([*command, f"namespace:={rig.probe.namespace}", *arguments]) as launch:
        try:
            yield launch
        finally:
            launch.send_signal(signal.SIGINT)
    assert launch.returncode == 0


@pytest.mark.parametrize("kind", ["tracker", "overlay", "initializer"])
def test_each_launch_file_starts_its_node_from_the_shipped_config(rig, kind):
    with launched(rig, kind):
        assert rig.state(kind) == "active"


@pytest.mark.parametrize("one_process", ["true", "false"])
def test_ros2_launch_starts_the_graph_with_its_arguments(rig, tmp_path, one_process):
    config = tmp_path / "config.yaml"
    config.write_text(
        "/**/foreground:\n  ros__parameters:\n    history: 77\n    ignore_boxes: 1,2,3,4\n"
        "door/source:\n  ros__parameters: {autostart: false, frame_id: y, input: 007}\n"
    )
    arguments = f"params_file:={config}", "image_topic:=eye", f"one_process:={one_process}"
    with launched(rig, "foreground", *arguments):
        assert rig.state() == "active"
        rig.until(lambda: rig.node.count_subscribers(rig.topic("eye")))
        assert (rig.get("history"), rig.get("ignore_boxes")) == (77, "1,2,3,4")
        assert [rig.get(name, "door/source") for name in ("frame_id", "input")] == ["y", "007"]


@pytest.mark.parametrize(("one_process", "subscriptions"), [("true", 1), ("false", 3)])
def test_the_pipeline_starts_in_one_process_or_several(rig, one_process, subscriptions):
    with launched(rig, "perception", f"one_process:={one_process}", "use_sim_time:=true"):
        for name in ("foreground", "tracker", "initializer", "overlay"):
            assert (rig.state(name), rig.get("use_sim_time", name)) == ("active", True)
        rig.until(lambda: rig.node.count_subscribers(rig.topic("image")) == subscriptions)


@pytest.mark.parametrize("one_process", ["true", "false"])
def test_a_recording_is_replayed_with_no_frame_dropped(rig, tmp_path, one_process):
    for number in range(20):
        cv2.imwrite(str(tmp_path / f"{number}.png"), scene(number))
    with launched(rig, "replay", f"input:={tmp_path}", f"one_process:={one_process}"):
        for name in ("foreground", "tracker", "initializer"):
            rig.until(lambda: rig.diagnostics(name)[1].get("answered") == "20")  # noqa: B023


def test_the_kv260_file_says_what_is_missing_without_a_board(rig, capfd):
    with launched(rig, "kv260") as launch:
        launch.wait(PATIENCE)
    assert "no kv260 executor" in capfd.readouterr().out


def test_many_cameras_become_channels(rig, tmp_path):
    model = square_detector(tmp_path / "square.onnx")
    cameras = "image_topics:=door/image, yard/image"
    with launched(rig, "scheduler", f"model:={model}", cameras, "deadline:=60"):
        rig.until(lambda: rig.diagnostics("scheduler")[1].get("channels") == "2")
