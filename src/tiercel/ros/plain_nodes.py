"""Nodes as a textbook writes them, for the topic benchmarks: `python -m ... ROLE NAMESPACE`.

They use our fast message conversion, so that only transport and algorithm differ.
"""

import itertools
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import cv2
import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tiercel_perception.msg import InitializerStatus
from vision_msgs.msg import Detection2DArray

from tiercel.box import Box, boxes_in_setting
from tiercel.evaluation.initialization_peers import PeerContender, estimators
from tiercel.frames.calibration import Camera
from tiercel.frames.sources import open_source
from tiercel.realtime.signals import stop_requests
from tiercel.ros.environment import stock_environment
from tiercel.ros.main import ros_context
from tiercel.ros.messages import boxes_message, decode_image, image_message
from tiercel.ros.probe import Probe

_DEPTH = 10
_NEWEST_ONLY = 1  # a deeper queue would only add to the latency of a node that is too slow
_LEAST_BLOB = 100


def start_plain(
    probe: Probe, role: str, *arguments: str, stock: bool = True
) -> subprocess.Popen[bytes]:
    """A `stock` node runs without our DDS profile."""
    command = [__name__, role, probe.namespace, *arguments]
    return probe.processes.start_module(role, command, stock_environment() if stock else None)


def mog2_node(node: Any, reliability: str) -> None:
    model: Any = cv2.createBackgroundSubtractorMOG2()
    masks = node.create_publisher(Image, "foreground/mask", _DEPTH)

    def answer(message: Any) -> None:
        masks.publish(image_message(model.apply(decode_image(message)), message.header))

    node.create_subscription(Image, "image", answer, _qos(reliability))


def blobs_node(node: Any) -> None:
    model: Any = cv2.createBackgroundSubtractorMOG2()
    found = node.create_publisher(Detection2DArray, "foreground/boxes", _DEPTH)

    def answer(message: Any) -> None:
        _, mask = cv2.threshold(model.apply(decode_image(message)), 200, 255, cv2.THRESH_BINARY)
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, cv2.getStructuringElement(0, (3, 3)))
        outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        large = (each for each in outlines if cv2.contourArea(each) >= _LEAST_BLOB)
        boxes = [Box(*cv2.boundingRect(each)) for each in large]
        found.publish(boxes_message(boxes, "foreground", message.header))

    node.create_subscription(Image, "image", answer, _NEWEST_ONLY)


def kcf_node(node: Any, first_boxes: str) -> None:
    trackers: list[Any] = []
    tracked = node.create_publisher(Detection2DArray, "tracker/boxes", _DEPTH)

    def answer(message: Any) -> None:
        frame = decode_image(message)
        for box in [] if trackers else boxes_in_setting("boxes", first_boxes):
            trackers.append(cv2.TrackerKCF_create())  # type: ignore[attr-defined]
            trackers[-1].init(frame, [round(each) for each in box])
        boxes = [Box(*box) for seen, box in (each.update(frame) for each in trackers) if seen]
        tracked.publish(boxes_message(boxes, "", message.header))

    node.create_subscription(Image, "image", answer, _NEWEST_ONLY)


def orb_node(node: Any, calibration: str) -> None:
    initializer = PeerContender(Camera.from_yaml(calibration), estimators()["OpenCV"])
    statuses = node.create_publisher(InitializerStatus, "initializer/status", _DEPTH)

    def answer(message: Any) -> None:
        if found := initializer.add(decode_image(message)):
            initializer.reset()
        statuses.publish(InitializerStatus(header=message.header, initialized=bool(found)))

    node.create_subscription(Image, "image", answer, _NEWEST_ONLY)


def camera_node(node: Any, video: str, reliability: str) -> None:
    """Plays `video` round and round, with the default QoS or the best-effort one for sensors."""
    images = node.create_publisher(Image, "image", _qos(reliability))
    stamps = node.create_publisher(CameraInfo, "camera_info", _DEPTH)
    with open_source(video) as source:
        frames = itertools.cycle([frame.image for frame in source])

    def publish() -> None:
        message = image_message(next(frames), Header())
        message.header.stamp = node.get_clock().now().to_msg()
        stamps.publish(CameraInfo(header=message.header))
        images.publish(message)

    node.create_timer(1 / source.rate, publish)


def _qos(reliability: str) -> Any:
    return _DEPTH if reliability == "reliable" else qos_profile_sensor_data


_ROLES: dict[str, Callable[..., None]] = {
    "mog2": mog2_node,
    "blobs": blobs_node,
    "kcf": kcf_node,
    "orb": orb_node,
    "camera": camera_node,
}


def main(role: str, namespace: str, *arguments: str) -> None:
    with stop_requests() as stop, ros_context(tuned=False):
        node = Node(role, namespace=namespace)
        _ROLES[role](node, *arguments)
        node.create_timer(0.5, lambda: None)  # wakes the loop to look for a stop request
        executor = rclpy.get_global_executor()
        executor.add_node(node)
        while not stop.is_set():
            executor.spin_once()
        node.destroy_node()


if __name__ == "__main__":
    main(*sys.argv[1:])
