"""One image topic of a ROS 1 or ROS 2 bag as an input. It needs no ROS."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any
from urllib.parse import quote

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_typestore

from tiercel.errors import FrameError, SourceError
from tiercel.frames.calibration import Camera
from tiercel.frames.encodings import decode_compressed, decode_raw
from tiercel.frames.frame import DEFAULT_RATE, Frame, Stream
from tiercel.image import Image

_RAW = "sensor_msgs/msg/Image"
_COMPRESSED = "sensor_msgs/msg/CompressedImage"
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_RATE_SAMPLE = 30


class _UriSafePath(PosixPath):
    """rosbags formats a .db3 path into an SQLite URI, where %, ? and # have meanings."""

    def __format__(self, _: str) -> str:
        return quote(bytes(self))


@contextmanager
def open_bag(path: Path, topic: str) -> Iterator[Stream]:
    """Open `topic`, or the bag's only image topic if it is empty. Times are those of recording."""
    types = get_typestore(Stores.ROS2_HUMBLE)  # bags recorded before Iron carry no definitions
    try:
        with AnyReader([_UriSafePath(path)], default_typestore=types) as bag:
            images = _image_connections(bag, topic)
            infos = _info_connections(bag, images[0].topic)
            length = sum(connection.msgcount for connection in images)
            with closing(_frames(bag, images, infos)) as frames:
                yield Stream(frames, _rate(bag, images), length or None, images[0].topic)
    except (SourceError, OSError):
        raise
    except Exception as error:  # each storage and compression library has errors of its own
        raise SourceError(f"the bag is damaged or truncated ({error})") from error


def _image_connections(bag: AnyReader, topic: str) -> list[Connection]:
    images = [each for each in bag.connections if each.msgtype in (_RAW, _COMPRESSED)]
    topics = sorted({each.topic for each in images})
    if not topics:
        raise SourceError("the bag has no Image or CompressedImage topic")
    if not topic and len(topics) > 1:
        raise SourceError(f"the bag has several image topics; name one of {', '.join(topics)}")
    wanted = (topic or topics[0]).strip("/")
    if chosen := [each for each in images if each.topic.strip("/") == wanted]:
        return chosen
    raise SourceError(f"the bag has no image topic {topic}; it has {', '.join(topics)}")


def _info_connections(bag: AnyReader, topic: str) -> list[Connection]:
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


def _rate(bag: AnyReader, images: list[Connection]) -> float:
    times = [time for _, time, _ in islice(bag.messages(images), _RATE_SAMPLE)]
    span = times[-1] - times[0] if times else 0
    return (len(times) - 1) * 1e9 / span if span > 0 else DEFAULT_RATE


def _frames(
    bag: AnyReader, images: list[Connection], infos: list[Connection]
) -> Generator[Frame | FrameError, None, None]:
    # The first CameraInfo often follows the first image, and holds for it too.
    first_info = next(bag.messages(infos), None) if infos else None
    calibration = _calibration(bag, first_info[2]) if first_info else None
    origin = bag.start_time
    for connection, recorded_ns, data in bag.messages(images + infos):
        if connection.msgtype == _CAMERA_INFO:
            calibration = _calibration(bag, data) or calibration
            continue
        try:
            message: Any = bag.deserialize(data, connection.msgtype)
            image = _decode(message, connection.msgtype)
        except (AnyReaderError, FrameError) as error:
            yield FrameError(str(error))
            continue
        stamp = message.header.stamp
        yield Frame(
            image,
            time=(recorded_ns - origin) / 1e9,
            stamp_ns=stamp.sec * 10**9 + stamp.nanosec,
            frame_id=message.header.frame_id,
            calibration=calibration,
        )


def _decode(message: Any, kind: str) -> Image:
    if kind == _COMPRESSED:
        return decode_compressed(message.data, message.format)
    size = message.width, message.height, message.step
    return decode_raw(message.data, *size, message.encoding, bool(message.is_bigendian))


def _calibration(bag: AnyReader, data: bytes) -> Camera | None:
    try:
        return Camera.from_info(bag.deserialize(data, _CAMERA_INFO))
    except AnyReaderError:
        return None
