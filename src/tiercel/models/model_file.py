"""The model file: a zip of one JSON manifest and NumPy arrays. docs/models.md specifies it.

It holds no code and no ONNX, so reading it runs nothing and opens no other file.
"""

import dataclasses
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiercel.models.archive import (
    MAX_BYTES,
    check_version,
    explained,
    pair_members,
    read_manifest,
    read_pairs,
    write_archive,
)
from tiercel.models.errors import ModelError
from tiercel.models.graph import PATCH, Graph, Layer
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

_MANIFEST = "model.json"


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
    write_archive(path, _MANIFEST, manifest, _members(model))


def read_model(path: Path | str) -> Model:
    """Raises `ModelError` for a file that is missing, of another kind, damaged or too new."""
    file = user_path(path)
    with explained(path):
        if not file.is_file():
            raise ModelError(f"{path}: no such model file")
        if file.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a model file")
        if not _starts_with_manifest(file) and not zipfile.is_zipfile(file):
            raise _foreign(path)
        with zipfile.ZipFile(file) as archive:
            return _read(archive, _manifest(archive, path))


def _members(model: Model) -> Iterator[tuple[str, Array]]:
    forms: dict[str, Mapping[str, Weights | Scale | TileSteps]] = {
        "float": model.weights,
        "int8": model.int8.scales if model.int8 else {},
        "tiles": model.int8.tiles if model.int8 else {},
        "dpu": model.dpu.weights if model.dpu else {},
    }
    for form, pairs in forms.items():
        yield from pair_members(form, pairs)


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
    manifest = read_manifest(archive, _MANIFEST)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(path)
    check_version(manifest, VERSION, path)
    return manifest


def _read(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Model:
    layers = tuple(Layer(**each | {"inputs": tuple(each["inputs"])}) for each in manifest["layers"])
    graph = Graph(layers, tuple(manifest["cls"]), tuple(manifest["loc"]))
    weighted = [layer.name for layer in layers if layer.weighted]
    int8 = dpu = None
    if "int8" in manifest["precisions"]:
        scales = read_pairs(archive, "int8", [PATCH, *graph.by_name], Scale)
        int8 = Int8Form(scales, read_pairs(archive, "tiles", manifest["tiled"], TileSteps))
    if "dpu" in manifest["precisions"]:
        dpu = DpuForm(read_pairs(archive, "dpu", weighted, Weights), manifest["fix_points"])
    constants = TrackingConstants(**manifest["constants"])
    weights = read_pairs(archive, "float", weighted, Weights)
    return Model(manifest["name"], constants, graph, weights, int8, dpu)
