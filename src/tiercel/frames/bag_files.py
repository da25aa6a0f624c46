"""The messages of a ROS 1 or ROS 2 bag, whole, split or cut short. It needs no ROS."""

import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from rosbags.highlevel import AnyReader
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_typestore

from tiercel.errors import SourceError
from tiercel.frames.cut_mcap import Sealed
from tiercel.frames.folder import bag_files_in


class _UriSafePath(PosixPath):
    """rosbags formats a .db3 path into an SQLite URI, where %, ? and # have meanings."""

    def __format__(self, _: str) -> str:
        return quote(bytes(self))


class _SealedPath(PosixPath):
    def open(self, *_: Any, **__: Any) -> Any:
        return io.BufferedReader(Sealed(Path(self)))


class Record(NamedTuple):
    """One message, not yet deserialised."""

    connection: Connection
    recorded_ns: int
    data: bytes
    reader: AnyReader

    def message(self) -> Any:
        """Raises an `AnyReaderError` if it is malformed."""
        return self.reader.deserialize(self.data, self.connection.msgtype)


class Bag(ExitStack):
    """Reads as far as it can: `check_whole` then tells whether that was all."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._readers: list[AnyReader] = []
        self._damage: SourceError | None = None
        listed = (path / "metadata.yaml").exists()
        if not (listed and self._open(_UriSafePath(path))):
            for file in bag_files_in(path) if path.is_dir() else [path]:
                if not self._open(_UriSafePath(file)):
                    if file.suffix == ".mcap":
                        self._open(_SealedPath(file))
                    break
        if not self.connections:
            self.close()
            raise self._damage or SourceError("it is not a bag, or one without topics")

    @property
    def connections(self) -> list[Connection]:
        return [each for reader in self._readers for each in reader.connections]

    def records(self, connections: Sequence[Connection]) -> Generator[Record, None, None]:
        with _explained():
            for reader in self._readers:
                if own := [each for each in reader.connections if each in connections]:
                    yield from (Record(*each, reader) for each in reader.messages(own))

    def check_whole(self) -> None:
        if self._damage:
            raise self._damage

    def _open(self, path: Path) -> bool:
        types = get_typestore(Stores.ROS2_HUMBLE)  # bags recorded before Iron carry no definitions
        try:
            with _explained():
                self._readers.append(self.enter_context(AnyReader([path], default_typestore=types)))
        except SourceError as error:
            self._damage = self._damage or error
            return False
        return True


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SourceError(error.strerror or str(error)) from error
    except Exception as error:  # each storage and compression library has errors of its own
        raise SourceError(f"the bag is damaged or truncated ({error})") from error
