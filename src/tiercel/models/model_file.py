"""The model file: a zip of one JSON manifest and NumPy arrays. docs/models.md specifies it.

It holds no code and no ONNX, so reading it runs nothing and opens no other file.
"""

import dataclasses
import io
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tiercel.models.errors import ModelError, one_line
from tiercel.models.graph import PATCH, Graph, Layer, require
from tiercel.models.model import (
    Array,
    DpuForm,
    Int8Form,
    Model,
    Scale,
    TileSteps,
    TrackingConstants,
    Weights,
)
from tiercel.settings import user_path

__all__ = ["BUNDLED", "VERSION", "Model", "TrackingConstants", "read_model", "write_model"]

BUNDLED = Path(__file__).parent / "bundled" / "siamrpn.tiercel"
FORMAT = "tiercel-siamrpn"
VERSION = 1
MAX_BYTES = 1 << 30  # packed, and also unpacked
MAX_MANIFEST_BYTES = 1 << 20

_MANIFEST = "model.json"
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


def write_model(model: Model, path: Path) -> None:
    """The same model always gives the same bytes. Callers draft `path` with `new_output`."""
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "name": model.name,
        "constants": dataclasses.asdict(model.constants),
        "precisions": model.precisions,
        **dataclasses.asdict(model.graph),
        "tiled": list(model.int8.tiles) if model.int8 else [],
        "fix_points": dict(model.dpu.fix_points) if model.dpu else {},
    }
    with zipfile.ZipFile(path, "w") as archive:
        text = json.dumps(manifest, indent=1)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in _members(model):
            content = io.BytesIO()
            np.save(content, np.ascontiguousarray(array), allow_pickle=False)
            # Deflating float32 saves little, and would add seconds to loading a large network.
            method = zipfile.ZIP_STORED if array.dtype == np.float32 else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content.getvalue(), method)


def read_model(path: Path | str) -> Model:
    """Raises `ModelError` for a file that is missing, of another kind, damaged or too new."""
    file = user_path(path)
    try:
        if not file.is_file():
            raise ModelError(f"{path}: no such model file")
        if file.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a model file")
        if not _starts_with_manifest(file) and not zipfile.is_zipfile(file):
            raise _foreign(path)
        with zipfile.ZipFile(file) as archive:
            return _read(archive, _manifest(archive, path))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror or one_line(error)}") from None
    except KeyError as error:
        raise ModelError(f"{path} is damaged: it lacks {one_line(error)}") from None
    except _DAMAGE as error:
        raise ModelError(f"{path} is damaged: {one_line(error)}") from None


def _members(model: Model) -> Iterator[tuple[str, Array]]:
    forms: dict[str, Mapping[str, Weights | Scale | TileSteps]] = {
        "float": model.weights,
        "int8": model.int8.scales if model.int8 else {},
        "tiles": model.int8.tiles if model.int8 else {},
        "dpu": model.dpu.weights if model.dpu else {},
    }
    for form, pairs in forms.items():
        for name, pair in pairs.items():
            for field, array in pair._asdict().items():
                yield _member(form, name, field), array


def _member(form: str, name: str, field: str) -> str:
    return f"{form}/{name}.{field}.npy"


def _starts_with_manifest(file: Path) -> bool:
    """True also of a model file that was cut short, which is no longer a zip."""
    with file.open("rb") as stream:
        return _MANIFEST.encode() in stream.read(64)


def _foreign(path: Path | str) -> ModelError:
    return ModelError(
        f"{path} is not a Tiercel model file; `tiercel model import` makes one from a checkpoint"
    )


def _manifest(archive: zipfile.ZipFile, path: Path | str) -> dict[str, Any]:
    if _MANIFEST not in archive.namelist():
        raise _foreign(path)
    unpacked = sum(member.file_size for member in archive.infolist())
    require(unpacked <= MAX_BYTES, f"it unpacks to over {MAX_BYTES >> 20} MB")
    require(archive.getinfo(_MANIFEST).file_size <= MAX_MANIFEST_BYTES, "its manifest is too long")
    manifest = json.loads(_content(archive, _MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(path)
    version = manifest["version"]
    require(isinstance(version, int) and version >= 1, f"{version!r} is not a version")
    if version > VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this release reads up to {VERSION}: "
            "upgrade Tiercel"
        )
    return manifest


def _read(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Model:
    layers = tuple(Layer(**each | {"inputs": tuple(each["inputs"])}) for each in manifest["layers"])
    graph = Graph(layers, tuple(manifest["cls"]), tuple(manifest["loc"]))
    weighted = [layer.name for layer in layers if layer.weighted]
    int8 = dpu = None
    if "int8" in manifest["precisions"]:
        scales = _pairs(archive, "int8", [PATCH, *graph.by_name], Scale)
        int8 = Int8Form(scales, _pairs(archive, "tiles", manifest["tiled"], TileSteps))
    if "dpu" in manifest["precisions"]:
        dpu = DpuForm(_pairs(archive, "dpu", weighted, Weights), manifest["fix_points"])
    constants = TrackingConstants(**manifest["constants"])
    weights = _pairs(archive, "float", weighted, Weights)
    return Model(manifest["name"], constants, graph, weights, int8, dpu)


def _pairs(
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
