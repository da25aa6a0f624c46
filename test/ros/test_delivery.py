import signal

import pytest

pytest.importorskip("rclpy")

from rclpy.duration import Duration
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import Image
from tiercel_perception.msg import Timing

from ros.rig import scene
from tiercel.ros.environment import stock_environment
from tiercel.ros.messages import image_message, stamp_ns


def override(rig, policy):
    return f"qos_overrides.{rig.topic('image')}.subscription.{policy}"


def test_reliability_follows_the_cameras_as_they_come_and_go(rig):
    rig.foreground()
    for qos, expected in [(5, "reliable"), (qos_profile_sensor_data, "best_effort")] * 2:
        camera = rig.camera(qos)
        rig.until(lambda expected=expected: rig.diagnostics()[1]["reliability"] == expected)
        assert stamp_ns(rig.ask(camera, scene()).header) == rig.stamp
        rig.node.destroy_publisher(camera)
    assert rig.heard["timing"][-1].lost == 0
    assert "incompatible" not in rig.log


def test_a_best_effort_camera_that_started_first_is_heard(rig):
    camera = rig.node.create_publisher(Image, "image", qos_profile_sensor_data)
    rig.foreground()
    rig.until(camera.get_subscription_count)
    rig.probe.spin_for(0.5)
    assert rig.ask(camera, scene()).answered == 1


def test_an_override_wins_and_the_incompatibility_is_explained(rig):
    rig.foreground(
        **{
            override(rig, "reliability"): "reliable",
            override(rig, "depth").replace("image", "imag"): 3,
        }
    )
    camera = rig.node.create_publisher(Image, "image", qos_profile_sensor_data)
    rig.until_logged("incompatible QoS")
    assert "Best effort publisher and reliable subscription" in rig.log
    assert camera.get_subscription_count() == 0
    assert f"did you mean '{override(rig, 'depth')}'" in rig.log


def test_a_dds_deadline_is_opt_in_and_reported(rig):
    rig.foreground(**{override(rig, "deadline"): 200_000_000})
    camera = rig.camera(QoSProfile(depth=5, deadline=Duration(nanoseconds=100_000_000)))
    rig.ask(camera, scene())
    rig.until_logged("missed its DDS deadline")
    rig.node.create_publisher(Image, "image", 5)
    rig.until_logged("incompatible QoS")
    assert "deadline" in rig.log.partition("incompatible QoS")[2]


def test_silence_comes_with_its_likely_cause(rig):
    rig.node.create_publisher(Image, "front/image_raw", 5)
    rig.foreground(silence_timeout=0.5)
    rig.until_logged(rig.topic("front/image_raw"))
    assert "nothing publishes it" in rig.log
    rig.camera()
    assert "probe is connected, but" in rig.diagnostics()[0].message


@pytest.mark.parametrize("lossless", [False, True])
def test_every_frame_of_a_flood_is_answered_or_counted(rig, lossless):
    child = rig.foreground(lossless=lossless)
    camera, frame = rig.camera(), scene(size=(320, 240))
    rig.ask(camera, frame)
    child.send_signal(signal.SIGSTOP)  # so that frames pile up however fast this machine is
    for _ in range(59):
        camera.publish(image_message(frame, rig.header()))
    child.send_signal(signal.SIGCONT)
    rig.until(lambda: stamp_ns(rig.heard["timing"][-1].header) == rig.stamp)
    last = rig.heard["timing"][-1]
    assert (last.answered + last.dropped, last.lost) == (60, 0)
    assert last.answered == len(rig.heard["timing"])
    assert last.answered == 60 or not lossless


def test_a_frozen_subscriber_does_not_stop_the_worker(rig):
    rig.foreground()
    command = ["tiercel", "node", "foreground", "--ros-args", "-r", f"__ns:=/{rig.probe.namespace}"]
    command += ["-r", "__node:=follower", "-r", "image:=foreground/mask"]
    follower = rig.probe.processes.start_module("follower", command, stock_environment())
    followed = []
    rig.probe.listen(Timing, "follower/timing", followed.append)
    camera, frame = rig.camera(), scene(size=(640, 480))
    rig.until(lambda: rig.ask(camera, frame) and followed)
    before = rig.heard["timing"][-1].answered
    follower.send_signal(signal.SIGSTOP)
    try:
        timings = [rig.ask(camera, frame) for _ in range(300)]
    finally:
        follower.send_signal(signal.SIGCONT)
    assert (timings[-1].answered, timings[-1].rejected) == (before + 300, 0)
