"""Convert between ROS messages and the library's arrays and results."""

from collections.abc import Iterable
from typing import Any

from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from tiercel.box import Box
from tiercel.frames.calibration import Camera
from tiercel.frames.encodings import decode_compressed, decode_raw
from tiercel.image import Image

_NANOSECONDS = 1_000_000_000


def time_ns(time: Any) -> int:
    return int(time.sec * _NANOSECONDS + time.nanosec)


def stamp_ns(header: Any) -> int:
    return time_ns(header.stamp)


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


def hypothesis_message(label: str, score: float) -> Any:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = label, float(score)
    return result


def detection_message(box: Box, hypothesis: Any, header: Any, name: str = "") -> Any:
    detection = Detection2D(header=header, results=[hypothesis], id=name)
    shape = detection.bbox
    shape.center.position.x, shape.center.position.y = map(float, box.center)
    shape.size_x, shape.size_y = float(box.width), float(box.height)
    return detection


def boxes_message(boxes: Iterable[Box], label: str, header: Any) -> Any:
    hypothesis = hypothesis_message(label, 1.0)
    detections = [detection_message(box, hypothesis, header) for box in boxes]
    return Detection2DArray(header=header, detections=detections)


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


def camera_info_message(calibration: Camera | None, image: Image, header: Any) -> Any:
    """Without a calibration K is zero, which is how ROS says "uncalibrated"."""
    if calibration is None:
        return CameraInfo(header=header, width=image.shape[1], height=image.shape[0])
    return CameraInfo(
        header=header,
        width=calibration.width or image.shape[1],
        height=calibration.height or image.shape[0],
        distortion_model=calibration.distortion_model,
        d=list(calibration.d),
        k=list(calibration.k),
        r=list(calibration.r),
        p=list(calibration.p),
    )
