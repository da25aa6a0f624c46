"""What is whole of an MCAP file that lacks its end, as after a crash or on a full disk."""

import io
import struct
from pathlib import Path
from typing import Any

_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # its kind and its length
_FOOTER, _DATA_END = 0x02, 0x0F
# Zeros say that there are no checksums and no index, so readers scan the file.
_ENDING = _RECORD.pack(_DATA_END, 4) + bytes(4) + _RECORD.pack(_FOOTER, 20) + bytes(20) + _MAGIC


def seal(path: Path) -> None:
    """End the file properly, without making it longer."""
    with path.open("r+b") as file:
        file.seek(_whole_length(path, path.stat().st_size - len(_ENDING)))
        file.write(_ENDING)
        file.truncate()


class Sealed(io.RawIOBase):
    """Reads as if the file had been ended properly, and leaves it as it is."""

    def __init__(self, path: Path) -> None:
        self._length = _whole_length(path, path.stat().st_size)
        self._file, self._at = io.FileIO(path), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._length + len(_ENDING))[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at < self._length:
            self._file.seek(self._at)
            count = self._file.readinto(buffer[: self._length - self._at])
        else:
            count = io.BytesIO(_ENDING[self._at - self._length :]).readinto(buffer)
        self._at += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def _whole_length(path: Path, limit: int) -> int:
    """Where the last record of data ends that fits into `limit` bytes."""
    end = len(_MAGIC)
    with io.FileIO(path) as file:
        while end + _RECORD.size <= limit:
            file.seek(end)
            kind, length = _RECORD.unpack(file.read(_RECORD.size))
            if kind in (0, _DATA_END) or end + _RECORD.size + length > limit:
                break
            end += _RECORD.size + length
    return end
