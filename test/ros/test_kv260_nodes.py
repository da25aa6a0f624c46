"""The foreground and initializer nodes on the simulated KV260."""

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import CameraInfo

from ros import test_initializer_node as initializer
from ros.rig import scene
from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.cores import HAMMING, MIXTURE, NORMALIZE
from tiercel.ros.messages import boxes_of, camera_info_message
from tiercel.ros.qos import latched_qos

pytestmark = pytest.mark.kv260


@pytest.fixture(autouse=True)
def compiled_cores():
    """So that a node's start does not spend the rig's patience on compiling them."""
    for core in (MIXTURE, NORMALIZE, HAMMING):
        open_board("kv260_sim").driver(core)


def test_the_foreground_node_boxes_an_object(rig):
    rig.foreground(executor="kv260_sim")
    camera = rig.camera()
    for frame in [scene()] * 6 + [scene(20)]:
        timing = rig.ask(camera, frame)
    assert timing.executor == "kv260_sim"
    assert boxes_of(rig.heard["boxes"][-1]) == [pytest.approx((20, 40, 30, 30), abs=2)]


def test_the_foreground_node_refuses_32_bits(rig):
    rig.start("foreground", executor="kv260_sim", precision=32)
    rig.until_logged("has 16 bits, not 32")


def test_the_initializer_node_finds_a_map(rig):
    camera = initializer.start(rig, executor="kv260_sim", features=500)
    blank = np.zeros((480, 640), np.uint8)
    infos = rig.camera(latched_qos(), CameraInfo, "camera_info")
    infos.publish(camera_info_message(initializer.CAMERA, blank, rig.header()))
    rig.until(lambda: rig.ask(camera, blank) and rig.heard["status"][-1].reason == "few_features")
    status, *_ = initializer.play_to_a_map(rig, camera, 220)
    assert status.initialized
    assert rig.heard["timing"][-1].executor == "kv260_sim"
