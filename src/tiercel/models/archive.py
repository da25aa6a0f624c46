"""A zip of one JSON manifest and NumPy arrays, read without trusting it."""

import contextlib
import io
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tiercel.models.errors import ModelError, one_line
from tiercel.models.graph import require
from tiercel.models.model import Array, Scale, TileSteps, Weights

MAX_BYTES = 1 << 30  # packed, and also unpacked
MAX_MANIFEST_BYTES = 1 << 20

_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,  # NumPy's answer to some array headers
    zipfile.BadZipFile,
    zlib.error,
)

Pair = TypeVar("Pair", Weights, Scale, TileSteps)


def write_archive(
    path: Path, manifest_name: str, manifest: object, arrays: Iterable[tuple[str, Array]]
) -> None:
    """The same content always gives the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        text = json.dumps(manifest, indent=1)
        archive.writestr(zipfile.ZipInfo(manifest_name), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays:
            content = io.BytesIO()
            np.save(content, np.ascontiguousarray(array), allow_pickle=False)
            # Deflating float32 saves little, and would add seconds to loading a large network.
            method = zipfile.ZIP_STORED if array.dtype == np.float32 else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content.getvalue(), method)


def pair_members(
    form: str, pairs: Mapping[str, Weights | Scale | TileSteps]
) -> Iterator[tuple[str, Array]]:
    for name, pair in pairs.items():
        for field, array in pair._asdict().items():
            yield _member(form, name, field), array


@contextlib.contextmanager
def explained(path: Path | str) -> Iterator[None]:
    """Whatever a damaged file makes its reader raise becomes a `ModelError`."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror or one_line(error)}") from None
    except KeyError as error:
        raise ModelError(f"{path} is damaged: it lacks {one_line(error)}") from None
    except _DAMAGE as error:
        raise ModelError(f"{path} is damaged: {one_line(error)}") from None


def read_manifest(archive: zipfile.ZipFile, name: str) -> Any:
    unpacked = sum(member.file_size for member in archive.infolist())
    require(unpacked <= MAX_BYTES, f"it unpacks to over {MAX_BYTES >> 20} MB")
    require(archive.getinfo(name).file_size <= MAX_MANIFEST_BYTES, "its manifest is too long")
    return json.loads(_content(archive, name))


def check_version(manifest: Mapping[str, Any], newest: int, path: Path | str) -> None:
    version = manifest["version"]
    require(isinstance(version, int) and version >= 1, f"{version!r} is not a version")
    if version > newest:
        raise ModelError(
            f"{path} has format version {version}, and this release reads up to {newest}: "
            "upgrade Tiercel"
        )


def read_pairs(
    archive: zipfile.ZipFile, form: str, names: list[str], kind: type[Pair]
) -> dict[str, Pair]:
    return {
        name: kind(*(_array(archive, _member(form, name, field)) for field in kind._fields))
        for name in names
    }


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """Unlike `np.load`, this allocates nothing on the word of the array's header."""
    content = _content(archive, name)
    stream = io.BytesIO(content)
    npy: Any = np.lib.format  # untyped in NumPy 1
    require(npy.read_magic(stream) == (1, 0), f"{name} is of an unknown kind")
    shape, transposed, dtype = npy.read_array_header_1_0(stream)
    require(dtype.kind in "fi" and not transposed, f"{name} is not a plain array")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape)


def _content(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.NameToInfo:
        raise KeyError(name)
    member = archive.getinfo(name)
    # Only these two methods stop unpacking at the size asked for.
    known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    require(known, f"{name} is packed in an unknown way")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _member(form: str, name: str, field: str) -> str:
    return f"{form}/{name}.{field}.npy"
