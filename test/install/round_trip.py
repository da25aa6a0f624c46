"""A script: sends itself each named message type over DDS, and prints its type hash.

It runs in a fresh interpreter, so that no earlier import has loaded a library for it.
"""

import os
import sys
import time
from importlib import import_module


def round_trip(node, message_type):
    import rclpy
    from rclpy.serialization import serialize_message

    topic = f"~/{message_type.__name__}"
    received = []
    node.create_subscription(message_type, topic, received.append, 10)
    publisher = node.create_publisher(message_type, topic, 10)
    message = example(message_type)
    publisher.publish(message)
    publisher.publish(serialize_message(message))

    deadline = time.monotonic() + 20
    while len(received) < 2 and time.monotonic() < deadline:
        rclpy.spin_once(node, timeout_sec=0.1)
    assert received == [message, message], received

    (info,) = node.get_publishers_info_by_topic(publisher.topic_name)
    return info.topic_type_hash


def example(message_type):
    message = message_type()
    package = sys.modules[message_type.__module__.rpartition(".")[0]]
    if hasattr(message, "detections"):
        result = package.ObjectHypothesisWithPose()
        result.pose.covariance[7] = 0.5  # a NumPy array, read by compiled code
        message.detections = [package.Detection2D(id="seven", results=[result])]
    elif hasattr(message, "transforms"):
        from geometry_msgs.msg import TransformStamped

        message.transforms = [TransformStamped(child_frame_id="camera")]
    else:
        message.stages = [package.Stage(name="decode", duration_ms=1.5)]
    return message


def main(names):
    types = []
    for name in names:
        package, _, type_name = name.partition("/")
        types.append(getattr(import_module(f"{package}.msg"), type_name))
        type(types[-1]).__import_type_support__()

    import rclpy

    rclpy.init()
    node = rclpy.create_node(f"round_trip_{os.getpid()}")
    for name, message_type in zip(names, types, strict=True):
        print(name, round_trip(node, message_type))
    rclpy.shutdown()


if __name__ == "__main__":
    main(sys.argv[1:])
