import signal
import subprocess

import pytest

pytestmark = pytest.mark.upstream_launch


@pytest.mark.parametrize("kind", ["tracker", "overlay", "initializer"])
def test_each_launch_file_starts_its_node_from_the_shipped_config(rig, kind):
    pytest.importorskip("launch_ros")
    command = ["ros2", "launch", "tiercel_perception", f"{kind}.launch.py"]
    with subprocess.Popen([*command, f"namespace:={rig.probe.namespace}"]) as launch:
        try:
            assert rig.state(kind) == "active"
        finally:
            launch.send_signal(signal.SIGINT)


def test_ros2_launch_starts_the_graph_with_its_arguments(rig, tmp_path):
    pytest.importorskip("launch_ros")
    config = tmp_path / "config.yaml"
    config.write_text(
        "/**/foreground:\n  ros__parameters:\n    history: 77\n    ignore_boxes: 1,2,3,4\n"
        "source:\n  ros__parameters: {autostart: false, frame_id: y, input: 007}\n"
    )
    command = ["ros2", "launch", "tiercel_perception", "foreground.launch.py"]
    command += [f"params_file:={config}", f"namespace:={rig.probe.namespace}", "image_topic:=eye"]
    with subprocess.Popen(command) as launch:
        try:
            assert rig.state() == "active"
            rig.until(lambda: rig.node.count_subscribers(rig.topic("eye")))
            assert (rig.get("history"), rig.get("ignore_boxes")) == (77, "1,2,3,4")
            assert (rig.get("frame_id", "source"), rig.get("input", "source")) == ("y", "007")
        finally:
            launch.send_signal(signal.SIGINT)
    assert launch.returncode == 0
