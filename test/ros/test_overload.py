"""Frames that come too fast, go missing, or come from a camera that restarts."""

import statistics

import cv2
import psutil
import pytest

pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image
from tiercel_perception.msg import Timing

from ros.rig import MANY_BOXES, PATIENCE, scene
from tiercel.ros.image_input import ImageInput
from tiercel.ros.messages import image_message, stamp_ns


def test_ten_frames_for_each_answer_build_up_no_lag_or_memory_and_all_are_counted(rig):
    child = psutil.Process(rig.start("tracker", initial_boxes=MANY_BOXES).pid)
    timings = rig.listen(Timing, "tracker/timing")
    rig.until_active("tracker")
    camera, frame = rig.camera(1000), scene(size=(320, 240))
    rig.awaited = ["timing"]
    numbers, lags, resident = {stamp_ns(rig.ask(camera, frame).header): 1}, [], []
    for burst in range(80):
        answers = len(timings)
        for _ in range(10):
            camera.publish(image_message(frame, rig.header()))
            numbers[rig.stamp] = len(numbers) + 1
        rig.until(lambda answers=answers: len(timings) > answers)
        lags.append(len(numbers) - numbers[stamp_ns(timings[-1].header)])
        if burst in (39, 79):
            resident.append(own_memory(child))
    rig.until(lambda: stamp_ns(timings[-1].header) == rig.stamp)
    last = timings[-1]
    assert (last.answered + last.dropped, last.lost) == (801, 0)
    assert last.dropped > last.answered
    # A queue would grow by 360 frames in each half.
    assert statistics.median(lags[40:]) < 50
    assert resident[1] - resident[0] < 100 * frame.nbytes
    assert "frames dropped so far" in rig.log  # its timers ran meanwhile


def own_memory(process):
    """Without the middleware's ring, whose pages are touched one after another."""
    memory = process.memory_info()
    return memory.rss - memory.shared


@pytest.mark.parametrize(
    ("qos", "lossless", "fates"),
    [(5, False, (1, 0)), (5, True, (0, 1)), (qos_profile_sensor_data, False, (0, 1))],
)
def test_a_gap_is_a_loss_unless_only_a_newer_frame_can_have_caused_it(rig, qos, lossless, fates):
    rig.node.qos_options = lambda *_: QoSOverridingOptions([])
    camera = rig.node.create_publisher(Image, "image", qos)
    rig.until(lambda: rig.node.count_publishers(rig.topic("image")))
    frames = ImageInput(rig.node, rig.topic("image"), id, pytest.fail, lossless=lossless)
    (subscription,) = (each for each in rig.node.subscriptions if each.msg_type is Image)
    assert subscription.event_handlers == []  # some middlewares have none
    rig.until(camera.get_subscription_count)
    camera.publish(Image())
    rig.until(lambda: frames.received == 1)
    camera.publish(Image())
    while not subscription.handle.take_message(Image, False):  # so that the input never sees it
        pass
    camera.publish(Image())
    rig.until(lambda: frames.received == 2)
    assert (frames.overtaken, frames.lost) == fates


def test_a_camera_that_restarts_is_heard_again_and_nothing_counts_as_lost(rig, tmp_path):
    rig.foreground()
    for run, size in enumerate([(160, 120), (200, 100)]):
        (folder := tmp_path / str(run)).mkdir()
        cv2.imwrite(str(folder / "0.png"), scene(size=size))
        source = rig.start("source", input=str(folder), loop=True, rate=60.0, frame_id=str(run))
        rig.until(
            lambda run=run: sum(t.header.frame_id == str(run) for t in rig.heard["timing"]) > 10
        )
        source.terminate()
        assert source.wait(PATIENCE) == 0
    last = rig.heard["timing"][-1]
    assert (last.lost, last.rejected) == (0, 0)
    assert rig.log.count("starting afresh") == 1
