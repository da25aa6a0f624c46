"""Small bags of a textured square that crosses a still background."""

import contextlib

import numpy as np
import yaml
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 40_000_000
IMAGE = "sensor_msgs/msg/Image"

_RNG = np.random.default_rng(0)
_GROUND = np.kron(_RNG.integers(40, 110, (15, 20), np.uint8), np.ones((8, 8), np.uint8))
_SQUARE = np.kron(_RNG.integers(150, 256, (6, 6), np.uint8), np.ones((4, 4), np.uint8))
_ROS1, _ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)


def left_edge(index):
    return 10 + 2 * (index - 20) % 110


def picture(index):
    frame = _GROUND.copy()
    if index >= 20:
        frame[50:74, left_edge(index) : left_edge(index) + 24] = _SQUARE
    return frame


def image(store, index, stamp_ns, step=160):
    types = store.types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header = types["std_msgs/msg/Header"](*[index] * (store is _ROS1), stamp, "optical")
    return types[IMAGE](header, 120, 160, "mono8", 0, step, picture(index).ravel())


def _writer(path, storage, compression):
    if storage == "bag":
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        return writer
    plugin = rosbag2.StoragePlugin["MCAP" if storage == "mcap" else "SQLITE3"]
    writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
    if compression:
        mode = rosbag2.CompressionMode[compression]
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    return writer


def record(path, frames, storage="mcap", compression="", *, stamps=None, times=None, bad=()):
    """`stamps` and `times` map a frame's number to its header's stamp and its recorded time."""
    times = times or (lambda at: START_NS + at * PERIOD_NS)
    store = _ROS1 if storage == "bag" else _ROS2
    serialize = store.serialize_ros1 if storage == "bag" else store.serialize_cdr
    path = path.with_suffix(".bag") if storage == "bag" else path
    with _writer(path, storage, compression) as writer:
        connection = writer.add_connection("/cam/image", IMAGE, typestore=store)
        for at in frames:
            message = image(store, at, (stamps or times)(at), 1 if at in bad else 160)
            writer.write(connection, times(at), serialize(message, IMAGE))
    return path


def record_split(folder, parts, storage, compression=""):
    """As a recorder leaves it; numbered from 9, so that the order is not the alphabet's."""
    folder.mkdir()
    listing = None
    for number, frames in enumerate(parts, 9):
        part = record(folder / f"part_{number}", frames, storage, compression)
        with contextlib.suppress(NotADirectoryError):
            listing = listing or yaml.safe_load((part / "metadata.yaml").read_text())
            (file,) = part.glob("part_*")
            file.rename(folder / file.name)
    if listing:
        facts, count = listing["rosbag2_bagfile_information"], sum(map(len, parts))
        files = sorted(folder.glob("part_*.*"), key=lambda each: (len(each.name), each.name))
        facts["relative_file_paths"] = [each.name for each in files]
        facts["message_count"] = facts["topics_with_message_count"][0]["message_count"] = count
        (folder / "metadata.yaml").write_text(yaml.safe_dump(listing))
        for inner in folder.glob("*/metadata.yaml"):
            inner.unlink()
            inner.parent.rmdir()
    return folder
