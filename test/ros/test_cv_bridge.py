"""Stock nodes read our images through cv_bridge, and we read theirs."""

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import Image

from detection.tiny_models import square_detector
from ros.rig import scene
from tiercel.frames.calibration import Camera
from tiercel.pipeline.graph import GraphNode
from tiercel.ros.messages import decode_image

pytestmark = [pytest.mark.cv_bridge, pytest.mark.filterwarnings("ignore:tostring")]

FRAME = scene(50, size=(161, 121))  # odd, so that no row is aligned by luck


@pytest.fixture
def bridge():
    from cv_bridge import CvBridge

    return CvBridge()


def test_it_reads_every_image_that_we_publish(rig, bridge, tmp_path):
    (tmp_path / "pictures").mkdir()
    cv2.imwrite(str(tmp_path / "pictures" / "0.png"), FRAME)
    (tmp_path / "camera.yaml").write_text(Camera.pinhole(161, 121, 150).as_yaml())
    model = str(square_detector(tmp_path / "square.onnx"))
    parameters = {
        "source": {"input": str(tmp_path / "pictures"), "loop": True},
        "foreground": {},
        "initializer": {"calibration": str(tmp_path / "camera.yaml")},
        "overlay": {},
        "scheduler": {"model": model, "channels.eye.topic": "image", "deadline": 30.0},
    }
    rig.probe.processes.start_host(
        [GraphNode(kind, kind, rig.probe.namespace, own) for kind, own in parameters.items()]
    )
    unchanged = ["image", "foreground/background", "scheduler/eye/image"]
    topics, heard = [*unchanged, "foreground/mask", "initializer/matches", "overlay/image"], {}
    for topic in topics:
        rig.probe.listen(Image, topic, lambda message, topic=topic: heard.update({topic: message}))
    rig.until(lambda: len(heard) == len(topics))
    for topic, message in heard.items():
        theirs = bridge.imgmsg_to_cv2(message, "mono8" if "mask" in topic else "bgr8")
        assert np.array_equal(theirs, FRAME if topic in unchanged else decode_image(message)), topic


@pytest.mark.parametrize(
    ("pixels", "encoding"),
    [
        (FRAME, "bgr8"),
        (FRAME, "passthrough"),
        (FRAME[..., ::-1].copy(), "rgb8"),
        (cv2.cvtColor(FRAME, cv2.COLOR_BGR2BGRA), "bgra8"),
        (cv2.cvtColor(FRAME, cv2.COLOR_BGR2RGBA), "rgba8"),
        (FRAME[..., 0].copy(), "mono8"),
        (FRAME[..., 0].copy(), "passthrough"),
        (FRAME[..., 0].astype(np.uint16) * 257, "mono16"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.ndim,
)
def test_we_read_what_it_writes(bridge, pixels, encoding):
    expected = FRAME if pixels.ndim == 3 else FRAME[..., 0]
    assert np.array_equal(decode_image(bridge.cv2_to_imgmsg(pixels, encoding)), expected)


@pytest.mark.parametrize("codec", ["png", "jpg"])
def test_we_read_what_it_compresses(bridge, codec):
    message = bridge.cv2_to_compressed_imgmsg(FRAME, codec)
    assert np.array_equal(decode_image(message), bridge.compressed_imgmsg_to_cv2(message))
