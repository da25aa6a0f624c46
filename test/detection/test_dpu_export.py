"""A YOLO's way to the DPU: its operators, its limits, and the folder that holds it."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from detection.exported import export, exported_yolo
from detection.tiny_models import cell_frames, dpu_yolo, square_detector
from tiercel.cli.app import main
from tiercel.detection.cpu import CpuNetwork
from tiercel.detection.detector import Detector
from tiercel.detection.kv260 import bordered
from tiercel.detection.layouts import LAYOUTS
from tiercel.errors import ExecutorError, SettingError
from tiercel.models.dpu_detector import float_maps
from tiercel.models.errors import ModelError
from tiercel.pipeline.model_dpu import parts_of


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return exported_yolo(tmp_path_factory.mktemp("yolo"))


@pytest.fixture
def folder(exported, tmp_path):
    return shutil.copytree(exported[1], tmp_path / "copy")


def conv(shape=(8, 8, 1, 1), **attributes):
    return lambda maps: maps.then("Conv", np.full(shape, 0.1), **attributes)


@pytest.mark.parametrize(
    ("form", "spoil"),
    [
        ("yolox", lambda maps: maps.then("HardSwish")),
        ("yolox_legacy", lambda maps: maps * maps.then("HardSigmoid", alpha=1 / 6)),
        ("yolov8", conv((8, 8, 3, 3), dilations=(2, 2), pads=(2,) * 4)),
        ("yolov8", lambda maps: maps.then("Slice", *((np.int64(x),) for x in (-1, -99, 1, -1)))),
    ],
)
def test_the_body_and_the_tail_together_are_the_original(tmp_path, form, spoil):
    path = dpu_yolo(tmp_path / "m.onnx", form, spoil=spoil)
    original, layout = Detector(path, executor="cpu", layout=form), LAYOUTS[form]
    body, tail, _ = parts_of(original)
    (frame,) = cell_frames(1)
    pixels = (frame[..., ::-1] if layout.rgb else frame).astype("f4")
    picture = bordered(pixels, body.border, np.array(layout.mean))
    maps = {layer.name: each for layer, _, (each,) in float_maps(body, [picture], body.layers)}
    ends = {name: maps[layer].transpose(2, 0, 1)[None] for name, layer in body.outputs.items()}
    (found,) = CpuNetwork(tail, 1).run(ends).values()
    (wanted,) = CpuNetwork(path, 1).run(original.network_input(frame)).values()
    assert found == pytest.approx(wanted, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (conv((8, 8, 17, 17), pads=(8,) * 4), "kernel size must be a whole number from 1 to 16"),
        (conv((8, 4, 1, 1), group=2), "no groups but those of one channel"),
        (conv((8, 8, 2, 2), pads=(0, 0, 1, 1)), "padding must be the same on every side"),
        (conv((8, 8, 3, 3), auto_pad="SAME_UPPER"), "padding is not explicit"),
        (lambda maps: maps.then("Tanh"), "cannot run Tanh"),
        (lambda maps: maps.then("Sigmoid"), "a sigmoid"),
        (lambda maps: maps * maps, "only be multiplied by its sigmoid"),
        (lambda maps: conv()(maps).then("LeakyRelu", alpha=0.2), "no slope but 0.1"),
        (lambda maps: conv((8, 1, 1, 1), group=8)(maps).then("LeakyRelu", alpha=0.1), "with leaky"),
        (lambda maps: (sums := conv()(maps)) + sums.then("Relu"), "all that reads a convolution"),
        (lambda maps: maps.then("MaxPool", kernel_shape=(33, 33), pads=(16,) * 4), "0 to 15"),
    ],
)
def test_what_the_dpu_cannot_run_is_named(tmp_path, capsys, spoil, reason):
    assert export(dpu_yolo(tmp_path / "m.onnx", spoil=spoil), tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "the DPU cannot run" in line
    assert reason in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"form": "detr"}, "is a DETR"),
        ({"channels_last": True}, "channels first"),
        ({"batch": 2}, "for one float32"),
        ({}, "no float convolutions"),
    ],
)
def test_other_kinds_of_network_are_refused(tmp_path, capsys, options, reason):
    assert export(square_detector(tmp_path / "m.onnx", **options), tmp_path / "out") == 1
    assert reason in capsys.readouterr().err


def test_a_result_that_cannot_be_judged_is_only_kept_on_request(exported, tmp_path, capsys, caplog):
    assert export(exported[0], tmp_path / "out", frames=2) == 1
    assert "only 2 objects" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert export(exported[0], tmp_path / "out", "--keep", frames=2) == 0
    assert (tmp_path / "out" / "compile.py").is_file()
    for folder, warned in ((exported[1], False), (tmp_path / "out", True)):
        caplog.clear()
        Detector(executor="kv260_sim", dpu_folder=folder)
        assert ("at export: the input shows only 2 objects" in caplog.text) == warned


def test_the_detect_command_runs_on_the_simulated_dpu(exported, tmp_path, capsys):
    (path, folder), out = exported, tmp_path / "found.jsonl"
    words = f"--executor kv260_sim --model {path} --dpu-folder {folder} --out {out} --every-frame"
    assert main(["detect", str(folder.with_name("pictures")), *words.split()]) == 0
    assert "12 results on kv260_sim" in capsys.readouterr().out
    assert [len(json.loads(line)["detections"]) for line in out.read_text().splitlines()] == [
        2
    ] * 12


def test_a_missing_or_mistaken_folder_is_explained(exported, tmp_path):
    def refusal(model=None, **settings):
        with pytest.raises(ModelError) as caught:
            Detector(model, executor="kv260_sim", **settings)
        return str(caught.value)

    path, folder = exported
    assert "tiercel model export-dpu" in refusal(path)
    assert "No such file" in refusal(dpu_folder=tmp_path)
    other = dpu_yolo(tmp_path / "other.onnx", activation="relu")
    assert "was not exported from" in refusal(other, dpu_folder=folder)
    assert main(["model", "export-dpu", "--out", str(tmp_path / "tracker")]) == 0
    assert "not a detector" in refusal(dpu_folder=tmp_path / "tracker")
    with pytest.raises(ExecutorError, match="no kv260 executor for detection"):
        Detector(executor="kv260", dpu_folder=folder)
    assert Detector(path, dpu_folder=folder).executor == "cpu"


@pytest.mark.parametrize("executor", ["auto", "cpu"])
def test_the_default_model_never_stands_in_for_a_folder(exported, executor):
    with pytest.raises(SettingError, match="set model to the file"):
        Detector(executor=executor, dpu_folder=exported[1])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda whole, _: whole.update(version=2), "upgrade Tiercel"),
        (lambda whole, _: whole["detector"].update(border=-1), "its border"),
        (lambda whole, _: whole["detector"].update(steps={}), "it lacks"),
        (lambda whole, _: whole["detector"].update(tail="0"), "not the one that was exported"),
        (lambda _, program: program.update(name="../x"), "damaged"),
        (lambda _, program: program["inputs"].update(patch=[32004] * 2 + [3]), "a side of patch"),
        (lambda _, program: program["layers"][0].update(channels=9), "does not fit"),
        (lambda _, program: program["layers"][1].update(op="exec"), "has no exec"),
        (lambda _, program: program["layers"].reverse(), "it lacks"),
        (lambda _, program: program["outputs"].pop(), "only its last maps"),
        (lambda _, program: program["fix_points"].update(patch=60), "at its fix points"),
    ],
)
def test_a_damaged_folder_is_refused(folder, edit, reason):
    with zipfile.ZipFile(folder / "programs.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["programs.json"])
    edit(manifest, manifest["programs"][0])
    with zipfile.ZipFile(folder / "programs.zip", "w") as archive:
        for name, content in (members | {"programs.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    with pytest.raises(ModelError, match=reason):
        Detector(executor="kv260_sim", dpu_folder=folder)
