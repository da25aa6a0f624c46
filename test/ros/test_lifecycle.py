import os
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CameraInfo, Image

from frames.test_bags import write_bag
from ros.rig import OUTPUTS, PATIENCE, scene
from tiercel.ros.messages import decode_image, stamp_ns


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for number in range(12):
        cv2.imwrite(str(folder / f"{number}.png"), scene(number))
    return folder


def test_a_manager_can_take_the_node_round_its_lifecycle(rig):
    rig.start("foreground", autostart=False)
    for name, message_type in OUTPUTS.items():
        rig.listen(message_type, f"foreground/{name}")
    assert rig.state() == "unconfigured"
    assert rig.set("executor", "cuda").successful
    assert not rig.transition("configure")
    status, _ = rig.diagnostics()
    assert (status.level, "no cuda executor" in status.message) == (DiagnosticStatus.ERROR, True)

    assert rig.set("executor", "cpu").successful
    for _ in range(2):
        assert rig.transition("configure")
        assert rig.node.count_subscribers(rig.topic("image")) == 0
        assert rig.transition("activate")
        camera = rig.camera()
        assert rig.ask(camera, scene()).answered == 1
        assert rig.transition("deactivate")
        rig.until(lambda: not rig.node.count_subscribers(rig.topic("image")))
        assert rig.transition("cleanup")
    assert rig.transition("shutdown")
    assert rig.state() == "finalized"


@pytest.mark.parametrize(
    ("kind", "parameters", "cause"),
    [
        ("foreground", {"history": 0}, "history must be a whole number"),
        ("foreground", {"executor": "kv260"}, "no kv260 executor"),
        ("tracker", {"qos_overrides./image.subscription.depth": "x"}, "whole number"),
        ("source", {}, "set input to"),
        ("source", {"input": "absent.mp4"}, "absent.mp4: no such file"),
    ],
)
def test_a_node_that_cannot_start_says_why_and_fails(rig, kind, parameters, cause):
    assert rig.start(kind, **parameters).wait(PATIENCE) == 1
    assert cause in rig.log
    rig.probe.processes.close()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_busy_node_cleanly(rig, pictures, number):
    children = [rig.foreground(), rig.start("source", input=str(pictures), loop=True)]
    rig.until(lambda: len(rig.heard["timing"]) > 15)
    for child in children:
        child.send_signal(number)
    assert [child.wait(PATIENCE) for child in children] == [0, 0]


def test_pinning_reaches_every_thread_and_a_refusal_stays_in_the_diagnostics(rig):
    core = min(os.sched_getaffinity(0))
    child = rig.foreground(cpu_cores=f"{core},4000")
    threads = [int(task.name) for task in Path(f"/proc/{child.pid}/task").iterdir()]
    assert {frozenset(os.sched_getaffinity(each)) for each in threads} == {frozenset({core})}
    assert "cannot pin to cores" in rig.diagnostics()[0].message


def test_the_source_waits_for_a_subscriber_plays_every_frame_and_exits(rig, pictures):
    child = rig.start("source", input=str(pictures), frame_id="y", rate=60.0)
    infos = rig.listen(CameraInfo, "camera_info")
    rig.until_logged("waiting for subscribers")
    images = rig.listen(Image, "image")
    rig.until(lambda: len(images) == len(infos) == 12 and child.poll() == 0)
    assert all(np.array_equal(decode_image(each), scene(at)) for at, each in enumerate(images))
    assert [each.header for each in infos] == [each.header for each in images]
    assert (infos[0].width, infos[0].k.any(), infos[0].header.frame_id) == (160, False, "y")


def test_a_lossless_source_outlasts_a_frozen_subscriber(rig, pictures):
    for number in range(12, 60):
        cv2.imwrite(str(pictures / f"{number}.png"), scene(number))
    child = rig.foreground(lossless=True)
    source = rig.start("source", input=str(pictures), lossless=True, rate=60.0)
    rig.until(lambda: rig.heard["timing"])
    child.send_signal(signal.SIGSTOP)
    rig.probe.spin_for(4)
    child.send_signal(signal.SIGCONT)
    rig.until(lambda: rig.heard["timing"][-1].answered == 60)
    rig.until(lambda: source.poll() == 0)
    assert rig.heard["timing"][-1].lost == 0


def test_the_source_keeps_a_bags_stamps_and_calibration(rig, data):
    bag = data / "bags" / "aruco_images" / "aruco_images.bag"
    infos, images = rig.listen(CameraInfo, "camera_info"), rig.listen(Image, "image")
    rig.start("source", input=str(bag), keep_stamps=True)
    rig.until(lambda: images and infos)
    assert (images[0].width, stamp_ns(images[0].header) // 10**9) == (1280, 1491682360)
    assert infos[0].k[0] > 100


@pytest.mark.parametrize(("topic", "focal_length"), [("image_raw", 500), ("image_rect", 400)])
def test_the_source_publishes_the_camera_of_the_images_it_plays(rig, tmp_path, topic, focal_length):
    bag = write_bag(tmp_path / "bag", {f"/cam/{topic}": range(5), "/cam/camera_info": [0]})
    infos = rig.listen(CameraInfo, "camera_info")
    rig.start("source", input=str(bag), loop=True, wait_for_subscribers=0)
    rig.until(lambda: infos)
    assert infos[0].k[0] == focal_length


def test_a_password_reaches_no_parameter_or_log(rig):
    url = "rtsp://viewer:hunter2@127.0.0.1:1/stream"
    rig.start("source", input=url, autostart=False)
    assert rig.get("input", "source") == "rtsp://***@127.0.0.1:1/stream"
    assert not rig.set("input", url + "2", "source").successful
    assert not rig.set("input", url.removeprefix("rtsp://"), "source").successful
    assert rig.transition("configure", "source")
    assert not rig.transition("activate", "source")
    message = rig.diagnostics("source")[0].message
    assert "127.0.0.1:1" in message
    assert "hunter2" not in message + rig.log
