"""Seeded malformed messages and requests, against every kind of node in one process."""

import array
import math
import random
from collections import Counter

import cv2
import pytest

pytest.importorskip("rclpy")

from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tiercel_perception.msg import Timing, TrackArray
from tiercel_perception.srv import AddChannel, Detect, RemoveChannel, StartTrack, StopTrack
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import MarkerArray

from detection.tiny_models import square_detector
from ros.rig import scene
from tiercel.box import Box
from tiercel.errors import FrameError
from tiercel.frames.calibration import Camera
from tiercel.pipeline.graph import GraphNode
from tiercel.ros.messages import (
    boxes_message,
    camera_info_message,
    decode_image,
    image_message,
    stamp_message,
)

NOT_UTF_8 = "~~~~"  # replaced in the bytes, because Python cannot send such text
ODD = {
    "double": [math.nan, math.inf, -math.inf, 0.0, -1.0, 0.4, 1e-300, 1e9, 1e30, 1e300, -1e300],
    "uint8": [0, 1, 255],
    "int32": [0, -1, 1, 2**31 - 1, -(2**31)],
    "uint32": [0, 1, 2, 3, 119, 161, 8193, 65536, 2**31, 2**32 - 1],
    "boolean": [False, True],
    "string": [
        *("", " ", "%s{0}\n", "é\U0001f985", NOT_UTF_8, "x" * 3000, "/", "~", "a b", "a//b"),
        *("mono8", "nv12", "yuyv", "bayer_rggb16", "32FC1", "16UC1; compressedDepth"),
        *("equidistant", "rational_polynomial"),
    ],
}
READERS = {"foreground": Image, "tracker": Image, "initializer": Image, "overlay": Image}
READERS |= {"foreground_packed": CompressedImage}
SERVICES = {
    "tracker/start": StartTrack,
    "tracker/stop": StopTrack,
    "detector/detect": Detect,
    "scheduler/add": AddChannel,
    "scheduler/remove": RemoveChannel,
}
MALFORMED_A_ROUND = 20


def spoil(message, choose):
    """Give one field, at any depth, an odd value or length."""
    name, kind = choose.choice(list(message.get_fields_and_field_types().items()))
    value = getattr(message, name)
    if kind in ODD:
        setattr(message, name, choose.choice(ODD[kind]))
    elif not hasattr(value, "__len__"):
        spoil(value, choose)
    elif kind.startswith("sequence") and choose.random() < 0.4:
        setattr(message, name, (value + value)[: choose.randrange(2 * len(value) + 1)])
    elif len(value) and (odd := ODD.get("double" if "double" in kind else kind[9:-1])):
        value[choose.randrange(min(len(value), 700))] = choose.choice(odd)  # among the headers
    elif len(value):
        spoil(choose.choice(value), choose)


def packed(frame, header, suffix=".png"):
    data = array.array("B", cv2.imencode(suffix, frame)[1].tobytes())
    return CompressedImage(header=header, format=suffix[1:], data=data)


class Sender:
    def __init__(self, rig):
        self._rig, self._choose = rig, random.Random(0)
        self.sent, self.undecodable = Counter(), Counter()
        self.publishers = {
            kind: rig.camera(message_type=kind, topic=topic)
            for kind, topic in {
                Image: "image",
                CompressedImage: "image/compressed",
                CameraInfo: "camera_info",
                Detection2DArray: "foreground/boxes",
            }.items()
        }
        self._clients = {
            kind: rig.node.create_client(kind, name) for name, kind in SERVICES.items()
        }
        rig.until(lambda: all(each.service_is_ready() for each in self._clients.values()))
        for name in SERVICES:
            rig.state(name.rpartition("/")[0])

    def malformed(self, frame):
        """Returns the answers to come."""
        header, choose = self._rig.header, self._choose
        suffix = choose.choice([".png", ".jpg"])
        stamps = 0, self._rig.stamp, self._rig.stamp + 10**9
        boxes = [Box(10, 20, 30, 40), Box(90, 50, 40, 40)]
        info = camera_info_message(Camera.pinhole(160, 120, 150), frame, header())
        info.d = [0.1, -0.1, 0.0, 0.0, 0.0]
        for message in (
            info,
            *(boxes_message(boxes, "a", Header(stamp=stamp_message(at))) for at in stamps * 2),
            *(image_message(frame, header()) for _ in range(7)),
            *(packed(frame, header(), suffix) for _ in range(3)),
        ):
            self.publish(self._spoilt(message))
        picture = {"image": image_message(frame, header())}
        picture = choose.choice([picture, {"compressed": packed(frame, header(), suffix)}])
        requests = [
            (StartTrack, {"x": 50.0, "y": 40.0, "width": 30.0, "height": 30.0}),
            (Detect, picture),
            choose.choice(
                [
                    (StopTrack, {"all": True}),
                    (AddChannel, {"name": "added", "topic": "image"}),
                    (RemoveChannel, {"name": "added"}),
                ]
            ),
        ]
        return [
            self._clients[kind].call_async(self._spoilt(kind.Request(**fields)))
            for kind, fields in requests
        ]

    def publish(self, message):
        kind = type(message)
        self.sent[kind] += 1
        if kind in (Image, CompressedImage):
            try:
                decode_image(message)
            except FrameError:
                self.undecodable[kind] += 1
        marker = b"\x05\0\0\0" + NOT_UTF_8.encode()
        data = serialize_message(message).replace(marker, marker[:4] + b"\xff\xc3(\x80")
        self.publishers[kind].publish(data)

    def _spoilt(self, message):
        for _ in range(self._choose.randint(1, 3)):
            spoil(message, self._choose)
        return message


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_only_undecodable_frames_are_rejected_and_the_nodes_work_on(rig, tmp_path, count):
    model = {"model": str(square_detector(tmp_path / "square.onnx"))}
    every = {"lossless": True, "warm_up_width": 160, "warm_up_height": 120}
    parameters = {
        "foreground": every,
        "foreground_packed": every | {"image_transport": "compressed"},
        "tracker": every | {"targets_topic": "foreground/boxes", "max_targets": 4},
        "initializer": every | {"continuous": True},
        "overlay": every | {"wait_ms": 0.0},
        "detector": model,
        "scheduler": model | {"image_topics": "image", "deadline": 30.0},
    }
    rig.probe.processes.start_host(
        [
            GraphNode(name.partition("_")[0], name, rig.probe.namespace, own)
            for name, own in parameters.items()
        ]
    )
    latest = {}
    for name in READERS:
        rig.probe.listen(Timing, f"{name}/timing", lambda t, name=name: latest.update({name: t}))
    for kind, topic in [(Image, "overlay/image"), (MarkerArray, "overlay/markers")]:
        rig.probe.listen(kind, topic, lambda _: None)
    tracks = rig.listen(TrackArray, "tracker/tracks")
    rig.until_logged("overlay]: active on")
    rig.until_active("scheduler")
    sender = Sender(rig)

    def answer_a_good_frame(frame):
        header = rig.header()
        sender.publish(image_message(frame, header))
        sender.publish(packed(frame, header))
        rig.until(lambda: all(name in latest and latest[name].header == header for name in READERS))

    for at in range(count // MALFORMED_A_ROUND):
        answers = sender.malformed(scene(at % 100))
        answer_a_good_frame(scene(at % 100))
        rig.until(lambda answers=answers: all(each.done() for each in answers))
        for answer in (each.result() for each in answers):
            assert answer.success or answer.message
            assert "Traceback" not in answer.message

    for name, kind in READERS.items():
        fates = latest[name].answered + latest[name].rejected, latest[name].rejected
        assert fates == (sender.sent[kind], sender.undecodable[kind]), name
    assert sender.undecodable.total() > count / 10
    for track in (each for message in tracks for each in message.tracks):
        assert all(map(math.isfinite, (track.x, track.width, track.velocity_x, track.bearing.z)))
    assert any(message.tracks for message in tracks)
    assert [rig.state(name) for name in parameters] == ["active"] * len(parameters)
