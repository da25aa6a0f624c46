import math

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters
from sensor_msgs.msg import CompressedImage, Image
from tiercel_perception.msg import ForegroundStatus

import tiercel
from ros.rig import scene
from tiercel.pipeline.node_settings import declarations_of
from tiercel.ros.messages import boxes_of, decode_image, image_message, stamp_ns


def learn(rig, camera, frames=25):
    for _ in range(frames):
        rig.ask(camera, scene())


def test_the_node_gives_the_librarys_results_with_the_inputs_header(rig):
    rig.foreground()
    backgrounds = rig.listen(Image, "foreground/background")
    camera, library = rig.camera(), tiercel.ForegroundSegmenter()
    for frame in [scene()] * 25 + [scene(at) for at in range(20, 60, 8)]:
        timing, expected = rig.ask(camera, frame), library.apply(frame)
        assert np.array_equal(decode_image(rig.heard["mask"][-1]), expected.mask)
        assert boxes_of(rig.heard["boxes"][-1]) == list(expected.boxes)

    assert list(expected.boxes[0]) == pytest.approx([52, 40, 30, 30], abs=2)
    assert rig.heard["status"][0].state == ForegroundStatus.LEARNING
    assert rig.heard["status"][-1].state == ForegroundStatus.STABLE
    rig.until(lambda: len(backgrounds) == 30)
    assert np.array_equal(decode_image(backgrounds[-1]), library.background())
    for name in ("mask", "boxes", "status", "timing", "background"):
        header = rig.heard[name][-1].header
        assert (stamp_ns(header), header.frame_id) == (rig.stamp, "lens")

    stages = {stage.name: stage.duration_ms for stage in timing.stages}
    assert {"decode", "mixture", "publish", "background"} <= stages.keys()
    assert timing.queue_wait_ms + sum(stages.values()) == pytest.approx(timing.total_ms)
    assert (timing.executor, timing.answered, timing.dropped, timing.lost) == ("cpu", 30, 0, 0)
    assert math.isnan(rig.heard["timing"][0].deadline_ms)
    assert timing.deadline_ms > 0
    rig.diagnostics()
    _, values = rig.diagnostics()
    assert values["answered"] == "30"
    best, mean, p99, worst = (
        float(values[f"mixture.{name}_ms"]) for name in ("best", "mean", "p99", "worst")
    )
    assert 0 < best <= mean <= p99 <= worst
    assert float(values["total.deviation_ms"]) > 0


def test_misses_follow_the_deadline_and_durations_ignore_simulated_time(rig):
    rig.foreground(deadline_ms=60_000.0, use_sim_time=True)
    camera = rig.camera()
    timing = rig.ask(camera, scene())
    assert (timing.deadline_ms, timing.missed, rig.heard["deadline_miss"]) == (60_000, False, [])
    assert timing.total_ms > 0
    assert math.isnan(timing.age_ms)  # the simulated clock stands at 0, before the stamp

    assert rig.set("deadline_ms", 0.001).successful
    assert rig.ask(camera, scene()).missed
    rig.until(lambda: rig.heard["deadline_miss"])
    assert stamp_ns(rig.heard["deadline_miss"][0].header) == rig.stamp
    rig.diagnostics()
    assert rig.diagnostics()[1]["deadline_misses"] == "1"


def test_bad_frames_are_counted_and_explained_and_the_model_survives(rig):
    rig.foreground()
    camera = rig.camera()
    learn(rig, camera)
    faults = [("step", 7), ("encoding", "32FC1"), ("height", 121), ("width", 9000)] * 5
    for count, (field, value) in enumerate(faults, 1):
        message = image_message(scene(), rig.header())
        setattr(message, field, value)
        camera.publish(message)
        rig.probe.spin_for(0.02)
        timing = rig.ask(camera, scene())
        assert timing.rejected + timing.dropped == count
    rig.ask(camera, scene(50))
    assert len(rig.heard["boxes"][-1].detections) == 1
    assert rig.log.count("rejected a frame") <= 8
    assert "32FC1" in rig.log
    assert "8192" in rig.log
    assert rig.diagnostics()[0].level == DiagnosticStatus.WARN


def test_a_loop_or_a_new_size_resets_once_and_a_late_frame_never(rig):
    rig.foreground()
    camera = rig.camera()

    def resets():
        rig.diagnostics()
        return int(rig.diagnostics()[1]["resets"])

    learn(rig, camera)
    latest = rig.stamp
    rig.ask(camera, scene(), stamp=5)
    rig.ask(camera, scene(), stamp=latest + 1)
    assert (resets(), rig.heard["status"][-1].state) == (0, ForegroundStatus.STABLE)

    rig.stamp = 5
    learn(rig, camera, 2)
    assert rig.heard["status"][-1].state == ForegroundStatus.LEARNING
    learn(rig, camera)
    assert resets() == 1

    rig.stamp = 5
    for _ in range(4):
        rig.ask(camera, scene(size=(101, 77)))
    assert (resets(), rig.heard["mask"][-1].width) == (2, 101)
    assert "160x120 colour to 101x77 colour" in rig.log


def test_parameters_are_described_checked_and_live(rig):
    rig.foreground(histroy=3, variance_threshold=20)
    assert "unknown parameter 'histroy': did you mean 'history'" in rig.log
    assert rig.get("variance_threshold") == 20.0
    names = list(declarations_of("foreground"))
    described = rig.call(DescribeParameters, "foreground/describe_parameters", names=names)
    assert all(each.description for each in described.descriptors)
    assert described.descriptors[names.index("history")].integer_range[0].from_value == 1

    for name, value, reason in [
        ("history", 0, "history"),
        ("history", "long", "whole number"),
        ("history", None, "whole number"),
        ("ignore_mask", "/absent.png", "absent.png"),
        ("ignore_mask", "~nobody-here/a.png", "a.png"),
        ("lossless", True, "fixed while"),
    ]:
        before, result = rig.get(name), rig.set(name, value)
        assert not result.successful
        assert reason in result.reason
        assert rig.get(name) == before

    camera = rig.camera()
    learn(rig, camera)
    rig.ask(camera, scene(20))
    assert rig.heard["boxes"][-1].detections
    assert rig.set("ignore_boxes", [0, 0, 100, 120]).successful
    rig.ask(camera, scene(24))
    assert not rig.heard["boxes"][-1].detections
    rig.ask(camera, scene(120))
    assert rig.heard["boxes"][-1].detections


@pytest.mark.parametrize(
    ("topic", "parameters"),
    [("image", {}), ("image/compressed", {"image_transport": "compressed"})],
)
def test_compressed_images_work_too(rig, topic, parameters):
    rig.foreground(**parameters)
    camera = rig.camera(message_type=CompressedImage, topic=topic)
    for frame in [scene()] * 25 + [scene(50)]:
        data = cv2.imencode(".png", frame)[1].tobytes()
        rig.ask(camera, CompressedImage(header=rig.header(), format="png", data=data))
    assert list(boxes_of(rig.heard["boxes"][-1])[0]) == pytest.approx([50, 40, 30, 30], abs=2)
