"""One image topic of a ROS 1 or ROS 2 bag as an input. It needs no ROS."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from rosbags.highlevel import AnyReaderError
from rosbags.interfaces import Connection

from tiercel.errors import FrameError, SourceError
from tiercel.frames.bag_files import Bag, Record
from tiercel.frames.calibration import Camera
from tiercel.frames.encodings import decode_compressed, decode_raw
from tiercel.frames.frame import DEFAULT_RATE, Frame, Stream
from tiercel.image import Image

_RAW = "sensor_msgs/msg/Image"
_COMPRESSED = "sensor_msgs/msg/CompressedImage"
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_RATE_SAMPLE = 30


@contextmanager
def open_bag(path: Path, topic: str) -> Iterator[Stream]:
    """Open `topic`, or the bag's only image topic if it is empty. Times are those of recording."""
    with Bag(path) as bag:
        images = _image_connections(bag, topic)
        infos = _info_connections(bag, images[0].topic)
        length = sum(connection.msgcount for connection in images)
        with closing(_frames(bag, images, infos)) as frames:
            yield Stream(frames, _rate(bag, images), length or None, images[0].topic)


def _image_connections(bag: Bag, topic: str) -> list[Connection]:
    images = [each for each in bag.connections if each.msgtype in (_RAW, _COMPRESSED)]
    topics = sorted({each.topic for each in images})
    if not topics:
        bag.check_whole()
        raise SourceError("the bag has no Image or CompressedImage topic")
    if not topic and len(topics) > 1:
        raise SourceError(f"the bag has several image topics; name one of {', '.join(topics)}")
    wanted = (topic or topics[0]).strip("/")
    if chosen := [each for each in images if each.topic.strip("/") == wanted]:
        return chosen
    raise SourceError(f"the bag has no image topic {topic}; it has {', '.join(topics)}")


def _info_connections(bag: Bag, topic: str) -> list[Connection]:
    """The CameraInfo beside the image topic; a looser match could be another camera's."""
    image = PurePosixPath(topic.strip("/"))
    names = [image.parent / "camera_info"]
    if image.name == "compressed":
        names.append(image.parent.parent / "camera_info")
    if image.match("image/data"):  # as the RealSense recorder lays it out
        names.append(image.parent.parent / "info/camera_info")
    infos = [each for each in bag.connections if each.msgtype == _CAMERA_INFO]
    for name in names:
        if found := [each for each in infos if each.topic.strip("/") == str(name)]:
            return found
    return []


def _rate(bag: Bag, images: list[Connection]) -> float:
    times = [each.recorded_ns for each in islice(bag.records(images), _RATE_SAMPLE)]
    span = times[-1] - times[0] if times else 0
    return (len(times) - 1) * 1e9 / span if span > 0 else DEFAULT_RATE


def _frames(
    bag: Bag, images: list[Connection], infos: list[Connection]
) -> Generator[Frame | FrameError, None, None]:
    # The first CameraInfo often follows the first image, and holds for it too.
    first_info = next(bag.records(infos), None)
    calibration = _calibration(first_info) if first_info else None
    origin = None
    for record in bag.records(images + infos):
        if record.connection.msgtype == _CAMERA_INFO:
            calibration = _calibration(record) or calibration
            continue
        try:
            message = record.message()
            image = _decode(message, record.connection.msgtype)
        except (AnyReaderError, FrameError) as error:
            yield FrameError(str(error))
            continue
        origin = record.recorded_ns if origin is None else origin
        stamp = message.header.stamp
        yield Frame(
            image,
            time=(record.recorded_ns - origin) / 1e9,
            stamp_ns=stamp.sec * 10**9 + stamp.nanosec,
            frame_id=message.header.frame_id,
            calibration=calibration,
            recorded_ns=record.recorded_ns,
        )
    bag.check_whole()


def _decode(message: Any, kind: str) -> Image:
    if kind == _COMPRESSED:
        return decode_compressed(message.data, message.format)
    size = message.width, message.height, message.step
    return decode_raw(message.data, *size, message.encoding, bool(message.is_bigendian))


def _calibration(record: Record) -> Camera | None:
    try:
        return Camera.from_info(record.message())
    except AnyReaderError:
        return None
