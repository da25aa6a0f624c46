import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rcl_interfaces.msg import Log, ParameterEvent
from sensor_msgs.msg import Image
from tiercel_perception.msg import ChannelStatusArray, Timing, TrackArray
from tiercel_perception.srv import AddChannel, Detect, RemoveChannel
from vision_msgs.msg import Detection2DArray

from detection.tiny_models import square_detector, square_frame
from frames.rtsp_server import PASSWORD, rtsp_server
from tiercel.evaluation.clips import write_video
from tiercel.pipeline.graph import GraphNode
from tiercel.ros.messages import boxes_of, decode_image, image_message

BOX = 200, 120, 80, 160
FRAME = square_frame(BOX)


@pytest.fixture
def model(tmp_path):
    return str(square_detector(tmp_path / "square.onnx"))


@pytest.fixture
def video(tmp_path):
    write_video([FRAME] * 5, tmp_path / "square.mp4", 10)
    return str(tmp_path / "square.mp4")


def heard(rig, message_type, topic):
    messages = []
    rig.probe.listen(message_type, topic, messages.append)
    return messages


def until_more(rig, messages, more=3):
    count = len(messages) + more
    rig.until(lambda: len(messages) >= count)


def test_topics_files_and_cameras_come_and_go_and_their_boxes_start_tracks(rig, model, video):
    public = [heard(rig, Log, "/rosout"), heard(rig, ParameterEvent, "/parameter_events")]
    statuses = heard(rig, ChannelStatusArray, "scheduler/channels")
    timings = heard(rig, Timing, "scheduler/timing")
    with rtsp_server() as server:
        channels = {"channels.door.input": server.url, "channels.door.rate": 5.0}
        rig.start("scheduler", model=model, deadline=30.0, image_topics="eye/image", **channels)
        rig.start("tracker", image_topic="eye/image", targets_topic="scheduler/eye/boxes")
        until_more(rig, heard(rig, Detection2DArray, "scheduler/door/boxes"))
        server.state = "stopped"
        rig.until(lambda: statuses and "retrying" in statuses[-1].channels[0].problem)
    for _ in range(4):
        assert "channel door" in rig.diagnostics("scheduler")[0].message
    public += [rig.log, statuses, rig.get("channels.door.input", "scheduler")]
    assert PASSWORD[:4] not in repr([*public, rig.diagnostics("scheduler")])
    assert rig.call(RemoveChannel, "scheduler/remove", name="door").success

    boxes, tracks = (
        heard(rig, Detection2DArray, "scheduler/eye/boxes"),
        heard(rig, TrackArray, "tracker/tracks"),
    )
    camera, headers = rig.camera(topic="eye/image"), []
    camera.publish(Image(width=9, height=9, encoding="bgr8"))

    def tracked():
        headers.append(rig.header())
        camera.publish(image_message(FRAME, headers[-1]))
        rig.probe.spin_for(0.1)
        return boxes and tracks and tracks[-1].tracks

    rig.until(tracked)
    assert boxes[-1].header in headers
    assert boxes_of(boxes[-1]) == [pytest.approx(BOX, abs=5)]
    assert [each.label for each in tracks[-1].tracks] == ["white"]
    assert "channel eye: rejected a frame" in rig.log
    assert timings[-1].deadline_ms == 30_000
    assert {"network", "publish"} <= {each.name for each in timings[-1].stages}

    for fields, cause in (
        ({"name": "eye", "input": video}, "already"),
        ({"name": "a b", "input": video}, "no channel name"),
        ({"name": "a", "topic": "scheduler/eye/boxes"}, "ROS refuses a topic"),
        ({"name": "a", "input": "absent.mp4"}, "no such file"),
        ({"name": "a", "input": video, "deadline": 0.001}, "refused: a detection takes"),
    ):
        answer = rig.call(AddChannel, "scheduler/add", **fields)
        assert (answer.success, cause in answer.message) == (False, True), answer.message
    assert "unknown channel" in rig.call(RemoveChannel, "scheduler/remove", name="a").message
    assert rig.call(AddChannel, "scheduler/add", name="a", input=video, loop=True).success
    pictures = heard(rig, Image, "scheduler/a/image")
    until_more(rig, pictures)
    assert np.abs(decode_image(pictures[-1]).astype(int) - FRAME).mean() < 3
    assert pictures[-1].header.frame_id == "a"
    assert pictures[-1].header.stamp.sec == pytest.approx(time.time(), abs=60)

    assert rig.transition("deactivate", "scheduler")
    assert rig.transition("activate", "scheduler")
    until_more(rig, statuses, 2)
    assert [each.name for each in statuses[-1].channels] == ["eye", "a"]


def test_remote_detectors_share_the_work_and_one_may_die_and_return(rig, model, video):
    def start_detector(name):
        node = GraphNode("detector", name, rig.probe.namespace, {"model": model, "threads": 1})
        return rig.probe.processes.start_node(node)

    channels = {
        f"channels.{name}.{key}": value
        for name in "abcd"
        for key, value in (("input", video), ("loop", True))
    }
    rig.start("scheduler", detector_nodes="detector_a, detector_b", deadline=30.0, **channels)
    boxes = [heard(rig, Detection2DArray, f"scheduler/{name}/boxes") for name in "abcd"]
    timings = {name: heard(rig, Timing, f"detector_{name}/timing") for name in "ab"}
    statuses = heard(rig, ChannelStatusArray, "scheduler/channels")
    rig.until(lambda: statuses)
    assert ["no detector" in each.problem for each in statuses[-1].channels] == [True] * 4
    doomed, _ = start_detector("detector_a"), start_detector("detector_b")
    for each in (*boxes, *timings.values()):
        until_more(rig, each, 8)
    assert boxes_of(boxes[0][-1]) == [pytest.approx(BOX, abs=5)]

    doomed.kill()
    rig.probe.processes.stop(f"{rig.probe.namespace}/detector_a")
    rig.until_logged("detector_a is left out")
    for each in boxes:
        until_more(rig, each)
    start_detector("detector_a")
    until_more(rig, timings["a"], 10)

    answer = rig.call(Detect, "detector_b/detect", image=image_message(FRAME, rig.header()))
    assert (answer.input_width, [each.label for each in answer.detections]) == (128, ["white"])
    refusal = rig.call(Detect, "detector_b/detect", image=Image(width=9, height=9, encoding="bgr8"))
    assert (refusal.success, refusal.message) == (False, "the frame has no data")
    assert rig.set("min_score", 0.95, "detector_b").successful
    assert not rig.call(
        Detect, "detector_b/detect", image=image_message(FRAME, rig.header())
    ).detections
    assert "on the detector nodes" in rig.set("min_score", 0.5, "scheduler").reason


LOSE_THE_DEVICE = """
import pathlib
from tiercel.detection.cpu import CpuNetwork
from tiercel.errors import DeviceError

def run(self, inputs, sound=CpuNetwork.run):
    if pathlib.Path(__file__).with_name("broken").exists():
        raise DeviceError("the GPU is lost")
    return sound(self, inputs)

CpuNetwork.run = run
"""


def test_a_device_fault_takes_the_scheduler_out_of_service(rig, model, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(LOSE_THE_DEVICE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    rig.start("scheduler", model=model)
    rig.until_logged("active with")
    (tmp_path / "broken").touch()
    assert rig.call(AddChannel, "scheduler/add", name="door", topic="image").success
    rig.camera().publish(image_message(FRAME, rig.header()))
    rig.until_logged("the GPU is lost")
    rig.until(lambda: rig.state("scheduler") == "unconfigured")
    rig.until(lambda: rig.diagnostics("scheduler")[0].message == "the GPU is lost")
