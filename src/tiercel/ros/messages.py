"""Convert between ROS messages and the library's arrays and results."""

from collections.abc import Iterable
from typing import Any

from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from tiercel.box import Box
from tiercel.frames.calibration import Calibration
from tiercel.frames.encodings import decode_compressed, decode_raw
from tiercel.image import Image

_NANOSECONDS = 1_000_000_000


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec * _NANOSECONDS + header.stamp.nanosec)


def stamp_message(nanoseconds: int) -> Any:
    seconds, rest = divmod(nanoseconds, _NANOSECONDS)
    return Time(sec=seconds, nanosec=rest)


def decode_image(message: Any) -> Image:
    """The frame in an Image or CompressedImage; it may be a view of the message."""
    if isinstance(message, CompressedImage):
        return decode_compressed(message.data, message.format)
    return decode_raw(
        message.data,
        message.width,
        message.height,
        message.step,
        message.encoding,
        bool(message.is_bigendian),
    )


def image_message(image: Image, header: Any) -> Any:
    height, width = image.shape[:2]
    encoding = "mono8" if image.ndim == 2 else "bgr8"
    message = ImageMessage(
        header=header, height=height, width=width, encoding=encoding, step=image.size // height
    )
    message.data.frombytes(image.reshape(-1).data)  # assigning would copy it a second time
    return message


def boxes_message(boxes: Iterable[Box], label: str, header: Any) -> Any:
    message = Detection2DArray(header=header)
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = label, 1.0
    for box in boxes:
        detection = Detection2D(header=header, results=[result])
        shape = detection.bbox
        shape.center.position.x, shape.center.position.y = box.center
        shape.size_x, shape.size_y = float(box.width), float(box.height)
        message.detections.append(detection)
    return message


def boxes_of(message: Any) -> list[Box]:
    return [
        Box(
            shape.center.position.x - shape.size_x / 2,
            shape.center.position.y - shape.size_y / 2,
            shape.size_x,
            shape.size_y,
        )
        for shape in (detection.bbox for detection in message.detections)
    ]


def camera_info_message(calibration: Calibration | None, image: Image, header: Any) -> Any:
    """Without a calibration K is zero, which is how ROS says "uncalibrated"."""
    if calibration is None:
        return CameraInfo(header=header, width=image.shape[1], height=image.shape[0])
    return CameraInfo(
        header=header,
        width=calibration.width,
        height=calibration.height,
        distortion_model=calibration.distortion_model,
        d=list(calibration.d),
        k=list(calibration.k),
        r=list(calibration.r),
        p=list(calibration.p),
    )
