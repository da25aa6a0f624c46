"""The folder that Vitis AI compiles, and that a KV260 then loads. docs/models.md specifies it."""

import json
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tiercel.executors.kv260.dpu import FINGERPRINT
from tiercel.models.archive import (
    check_version,
    explained,
    pair_members,
    read_manifest,
    read_pairs,
    write_archive,
)
from tiercel.models.dpu_program import DpuLayer, Program
from tiercel.models.model import DpuForm, Weights

PROGRAMS = "programs.zip"

_MANIFEST, _VERSION = "programs.json", 1
_VITIS_AI = Path(__file__).with_name("vitis_ai")


def write_folder(folder: Path, programs: Sequence[Program], **more: Any) -> None:
    """`more` goes into the manifest. Callers draft `folder` with `new_output`."""
    folder.mkdir()
    manifests = [{**each.manifest, "tag": each.tag} for each in programs]
    arrays = [member for each in programs for member in pair_members(each.name, each.weights)]
    manifest = {"version": _VERSION, "programs": manifests, **more}
    write_archive(folder / PROGRAMS, _MANIFEST, manifest, arrays)
    (folder / "arch.json").write_text(json.dumps({"fingerprint": hex(FINGERPRINT)}))
    for name in ("README.md", "compile.py"):
        shutil.copyfile(_VITIS_AI / name, folder / name)


def read_folder(folder: Path) -> tuple[list[Program], dict[str, Any]]:
    """The programs and the manifest, or `ModelError`."""
    path = folder / PROGRAMS
    with explained(path), zipfile.ZipFile(path) as archive:
        manifest = read_manifest(archive, _MANIFEST)
        check_version(manifest, _VERSION, path)
        return [_program(archive, each) for each in manifest["programs"]], manifest


def _program(archive: zipfile.ZipFile, manifest: Mapping[str, Any]) -> Program:
    name, layers = manifest["name"], manifest["layers"]
    layers = tuple(DpuLayer(**each | {"inputs": tuple(each["inputs"])}) for each in layers)
    weights = read_pairs(archive, name, [each.name for each in layers if each.weighted], Weights)
    inputs = {key: tuple(shape) for key, shape in manifest["inputs"].items()}
    form = DpuForm(weights, manifest["fix_points"])
    return Program(name, inputs, layers, tuple(manifest["outputs"]), form)
