import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from tiercel.errors import SourceError
from tiercel.frames.sources import open_source

START_NS = 1_700_000_000 * 10**9


def message(store, topic, index):
    """Message number `index` of a topic: an image of that grey level, or a calibration."""

    def make(kind, *values):
        return store.types[kind](*values)

    is_ros1 = "seq" in store.types["std_msgs/msg/Header"].__dataclass_fields__
    stamp = make("builtin_interfaces/msg/Time", 100 + index, 7)
    header = make("std_msgs/msg/Header", *[index] * is_ros1, stamp, "optical")
    pixels = np.full((30, 40), index, np.uint8)
    if topic.endswith("camera_info"):
        matrices = np.zeros(5), np.full(9, 500.0 + index), np.zeros(9), np.full(12, 400.0)
        roi = make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        return make("sensor_msgs/msg/CameraInfo", header, 30, 40, "plumb_bob", *matrices, 0, 0, roi)
    if topic.endswith("compressed"):
        png = cv2.imencode(".png", pixels)[1].ravel()
        return make("sensor_msgs/msg/CompressedImage", header, "png", png)
    step = 1 if index == 13 else 40
    return make("sensor_msgs/msg/Image", header, 30, 40, "mono8", 0, step, pixels.ravel())


def write_bag(path, topics, storage="mcap"):
    """Record each topic's message numbers at 10 Hz."""
    if storage == "bag":
        path, store = path.with_suffix(".bag"), get_typestore(Stores.ROS1_NOETIC)
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        store = get_typestore(Stores.ROS2_HUMBLE)
        plugin = rosbag2.StoragePlugin["MCAP" if storage == "mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        serialize = store.serialize_cdr
    with writer:
        for topic, indices in topics.items():
            kind = message(store, topic, 0).__msgtype__
            connection = writer.add_connection(topic, kind, typestore=store)
            for index in indices:
                data = serialize(message(store, topic, index), kind)
                writer.write(connection, START_NS + index * 10**8, data)
    return path


def read(path, **options):
    with open_source(str(path), **options) as source:
        return source, list(source)


@pytest.mark.parametrize("topic", ["/cam/image_raw", "/cam/image_raw/compressed"])
@pytest.mark.parametrize("form", ["bag", "mcap", "db3", "mcap file", "db3 file", "mcap unlisted"])
def test_every_form_of_bag(tmp_path, form, topic):
    storage, _, variant = form.partition(" ")
    topics = {topic: [2, 4, 6, 8], "/cam/camera_info": [3, 5], "/camera_info": [0]}
    path = write_bag(tmp_path / "a", topics, storage)
    path = path.rename(path.with_stem("a 100%41 é?#:"))
    if variant == "file":
        (path,) = path.glob(f"*.{storage}")
    if variant == "unlisted":
        (path / "metadata.yaml").unlink()
    source, frames = read(path)
    assert (source.rate, source.length, source.live) == (5, 4, False)
    assert [frame.image.mean() for frame in frames] == [2, 4, 6, 8]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.2, 0.4, 0.6])
    assert [frame.calibration.k[0] for frame in frames] == [503, 503, 505, 505]
    last = frames[-1]
    assert (last.name, last.stamp_ns, last.frame_id) == ("000003", 108_000_000_007, "optical")


def test_a_bag_without_definitions(tmp_path):
    path = write_bag(tmp_path / "a", {"/image": [1, 2]}, "db3")
    with closing(sqlite3.connect(path / "a.db3")) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert len(read(path / "a.db3")[1]) == 2


def test_choosing_a_topic(tmp_path):
    topics = {"/left/image": [1], "/right/image": [2], "/off/image": [], "/left/camera_info": [0]}
    path = write_bag(tmp_path / "a", topics)
    (frame,) = read(path, topic="right/image")[1]
    assert (frame.image.mean(), frame.calibration) == (2, None)
    for topic in ("", "/left/camera_info"):
        with pytest.raises(SourceError, match="/left/image, /off/image, /right/image"):
            read(path, topic=topic)
    with pytest.raises(SourceError, match="no usable frame"):
        read(path, topic="/off/image")
    with pytest.raises(SourceError, match="no Image or CompressedImage"):
        read(write_bag(tmp_path / "b", {"/camera_info": [0]}))


def test_a_malformed_message_is_skipped(tmp_path):
    notes = []
    source, frames = read(write_bag(tmp_path / "a", {"/image": [12, 13, 14]}), on_skip=notes.append)
    assert [frame.index for frame in frames] == [0, 2]
    assert source.skipped == 1
    assert notes == ["skipped frame 1: step is 1, but a mono8 row of 40 needs 40 bytes"]


@pytest.mark.parametrize("storage", ["bag", "mcap", "db3"])
def test_a_truncated_bag(tmp_path, storage):
    path = write_bag(tmp_path / "a", {"/image": range(20, 90)}, storage)
    (file,) = tmp_path.rglob(f"*.{storage}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    with pytest.raises(SourceError, match="truncated"):
        read(path)


@pytest.mark.parametrize(
    ("topic", "shape", "tolerance"),
    [
        ("/spot/camera/hand_color/image", (480, 640, 3), 1),
        ("/spot/camera/frontleft/image", (480, 640), 1),
        ("/spot/camera/hand_mono/image", (171, 224), 1),
        ("/spot/depth/frontleft/image", (240, 424), 0),
    ],
)
def test_real_raw_and_compressed_recordings_agree(data, topic, shape, tolerance):
    (raw,) = read(data / "bags/ctu_raw/raw.bag", topic=topic)[1]
    (packed,) = read(data / "bags/ctu_compressed/compressed.bag", topic=f"{topic}/compressed")[1]
    assert raw.image.shape == packed.image.shape == shape
    assert raw.image.std() > 1
    smooth = (cv2.blur(frame.image, (9, 9)) for frame in (raw, packed))  # JPEG drops the grain
    assert cv2.absdiff(*smooth).mean() <= tolerance
    assert raw.stamp_ns == packed.stamp_ns


def test_real_compressed_depth_is_refused(data):
    with pytest.raises(SourceError, match=r"no usable frame.*compressedDepth"):
        read(data / "bags/ctu_compressedDepth/compressedDepth.bag")


def test_real_jpeg_with_camera_info(data):
    (frame,) = read(data / "bags/aruco_images/aruco_images.bag")[1]
    assert frame.image.shape == (960, 1280, 3)
    assert (frame.stamp_ns, frame.frame_id) == (1491682360_314066469, "raspicam")
    assert frame.calibration.k[0] == pytest.approx(1014.3431)
    assert frame.calibration.d[1] == pytest.approx(-0.28627049)


def test_real_realsense_recording(data):
    path = data / "bags/realsense_depth_color/single_depth_color_640x480.bag"
    (color,) = read(path, topic="/device_0/sensor_1/Color_0/image/data")[1]
    assert color.image[0, 0].tolist() == [0x73, 0x96, 0xAC]
    assert color.calibration.k[0] == pytest.approx(613.20367)
    assert color.calibration.bearings([[319.939, 239.183]])[0] == pytest.approx([0, 0, 1], abs=1e-5)

    topic = "/device_0/sensor_0/Depth_0/image/data"
    depths = read(path, topic=topic)[1]
    assert depths[0].calibration.k[0] == pytest.approx(390.43146)
    with AnyReader([path]) as bag:
        recorded = bag.messages(bag.topics[topic].connections)
        for frame, (connection, _, raw) in zip(depths, recorded, strict=True):
            millimetres = bag.deserialize(raw, connection.msgtype).data.view("<u2")
            assert np.array_equal(frame.image.ravel(), np.round(millimetres / 257))
