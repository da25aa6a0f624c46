"""Nodes as a textbook writes them, for the topic benchmark: `python -m ... ROLE NAMESPACE`."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import cv2
import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from tiercel.frames.sources import open_source
from tiercel.realtime.signals import stop_requests
from tiercel.ros.main import ros_context
from tiercel.ros.messages import decode_image, image_message

_DEPTH = 10


def mog2_node(node: Any, reliability: str) -> None:
    """Uses our fast message conversion, so that only transport and algorithm differ."""
    model: Any = cv2.createBackgroundSubtractorMOG2()
    masks = node.create_publisher(Image, "foreground/mask", _DEPTH)

    def answer(message: Any) -> None:
        masks.publish(image_message(model.apply(decode_image(message)), message.header))

    node.create_subscription(Image, "image", answer, _qos(reliability))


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


_ROLES: dict[str, Callable[..., None]] = {"mog2": mog2_node, "camera": camera_node}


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
