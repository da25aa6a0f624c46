"""Convert between detections and their ROS messages."""

from collections.abc import Iterable
from typing import Any

from tiercel_perception.msg import Detection as DetectionMessage
from vision_msgs.msg import Detection2DArray

from tiercel.box import Box
from tiercel.detection.result import Detection
from tiercel.ros.messages import detection_message, hypothesis_message


def boxes_message(detections: Iterable[Detection], header: Any) -> Any:
    entries = [
        detection_message(each.box, hypothesis_message(each.label, each.score), header)
        for each in detections
    ]
    return Detection2DArray(header=header, detections=entries)


def answer_of(detection: Detection) -> Any:
    return DetectionMessage(label=detection.label, score=detection.score, **detection.box._asdict())


def detection_of(answer: Any, across: float, down: float) -> Detection:
    """With its box enlarged by these factors."""
    box = Box(answer.x * across, answer.y * down, answer.width * across, answer.height * down)
    return Detection(box, answer.label, answer.score)
