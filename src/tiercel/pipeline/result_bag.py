"""Write a rosbag2 bag that stays readable if the disk fills up."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
from rosbags.typesys.store import Typestore

from tiercel.errors import OutputError
from tiercel.frames.cut_mcap import seal

_STEM = "results"
_SPARE_BYTES = 32 << 10  # held back for the metadata


class ResultBag:
    """MCAP with Zstandard chunks and message definitions. `folder` must not exist yet."""

    def __init__(self, folder: Path, topics: Mapping[str, str], types: Typestore) -> None:
        self._folder, self._types, self._written = folder, types, 0
        # rosbags names the file after the folder, which may be a draft's.
        self._writer = Writer(folder / _STEM, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        self._is_open = True
        self._spare = self._writer.path / "spare"
        self._spare.write_bytes(bytes(_SPARE_BYTES))
        self._connections = {
            topic: self._writer.add_connection(topic, kind, typestore=types)
            for topic, kind in topics.items()
        }

    def write(self, topic: str, recorded_ns: int, message: Any) -> None:
        """After an `OutputError` the bag is closed, and has all that there was room for."""
        connection = self._connections[topic]
        data = self._types.serialize_cdr(message, connection.msgtype)
        self._written += 1
        with self._salvaging():
            self._writer.write(connection, recorded_ns, data)

    def close(self) -> None:
        if self._is_open:
            with self._salvaging():
                self._writer.close()
            self._move_up(self._writer.metapath)

    @contextlib.contextmanager
    def _salvaging(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with contextlib.suppress(OSError):
                self._writer.abort()
            file = self._move_up()
            seal(file)
            kept = _write_metadata(file)
            raise OutputError(
                f"cannot write the bag: {error.strerror}. It keeps the first {kept} of "
                f"{self._written} messages"
            ) from None

    def _move_up(self, *also: Path) -> Path:
        self._is_open = False
        inner = self._writer.path
        for entry in list(inner.iterdir()):
            if entry.suffix == ".mcap" or entry in also:
                entry.rename(self._folder / entry.name)
            else:
                entry.unlink()
        inner.rmdir()
        return self._folder / f"{_STEM}.mcap"


def _write_metadata(file: Path) -> int:
    """As `ros2 bag reindex` would, in the plainest version. Returns the number of messages."""
    with Reader(file) as bag:
        topics = [
            {
                "message_count": each.msgcount,
                "topic_metadata": {
                    "name": each.topic,
                    "type": each.msgtype,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                },
            }
            for each in bag.connections
        ]
        facts = {
            "version": 4,
            "storage_identifier": "mcap",
            "relative_file_paths": [file.name],
            "starting_time": {"nanoseconds_since_epoch": bag.start_time},
            "duration": {"nanoseconds": max(bag.duration - 1, 0)},
            "message_count": bag.message_count,
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
        }
        text = yaml.safe_dump({"rosbag2_bagfile_information": facts})
        file.with_name("metadata.yaml").write_text(text, "utf-8")
        return bag.message_count
