import json
import sys

import cv2
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from models.made_up import CONSTANTS, error, float_model, pairs, picture, plain_float
from tiercel.cli.app import main
from tiercel.errors import SourceError
from tiercel.models.correlation import correlate
from tiercel.models.model_file import read_model, write_model
from tiercel.pipeline.model_samples import patch_pairs, spread


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for index in range(3):
        cv2.imwrite(f"in/{index}.png", picture(120, index))
    write_model(float_model(), tmp_path / "float.tiercel")


def tiercel_model(words):
    return main(["model", *words.split()])


def test_quantise_adds_the_forms_asked_for_and_describe_lists_them(capsys):
    assert tiercel_model("quantise float.tiercel in --out cpu --samples 4") == 0
    assert read_model("cpu").precisions == ["float", "int8"]
    assert tiercel_model("quantise cpu in --out both --samples 4 --dpu") == 0
    capsys.readouterr()
    assert tiercel_model("describe both") == 0
    said = capsys.readouterr().out
    assert "float, int8, dpu" in said
    assert "template 31, search 47" in said


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("quantise float.tiercel in --out in/0.png", "already exists"),
        ("quantise float.tiercel in --out float.tiercel --overwrite", "named twice"),
        ("quantise float.tiercel absent.mp4 --out new", "no such file"),
        ("quantise in/0.png in --out new", "not a Tiercel model file"),
        ("describe in/0.png", "not a Tiercel model file"),
        ("export float.tiercel --out in", "not empty"),
        ("import some.pth --out new --dpu", "needs an INPUT"),
        ("quantise-detector float.tiercel in --out new.onnx", "cannot load"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing_behind(words, reason, tmp_path, capsys):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}
    assert tiercel_model(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line
    assert {
        path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()
    } == before


@pytest.mark.parametrize(
    ("package", "words"),
    [("torch", "import a.pth --out new"), ("onnx", "quantise-detector a.onnx in --out new.onnx")],
)
def test_a_missing_extra_is_named(package, words, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, package, None)
    assert tiercel_model(words) == 1
    assert f"needs {package}" in (said := capsys.readouterr().err)
    assert ".[models]" in said


def test_the_exported_folder_is_standard_onnx_that_another_runtime_can_join(tmp_path):
    assert tiercel_model("export float.tiercel --out parts") == 0
    joints = json.loads((tmp_path / "parts/network.json").read_text())

    def through(maps, *parts):
        for part in parts:
            graph = onnx.load(f"parts/{part}.onnx")
            onnx.checker.check_model(graph, full_check=True)
            runtime = ReferenceEvaluator(graph)
            results = runtime.run(None, {name: maps[name] for name in runtime.input_names})
            maps |= zip(runtime.output_names, results, strict=True)
        return maps

    ((template, search),) = pairs(1)
    kernels = through({"patch": template[None]}, "backbone", "neck", "kernel")
    maps = through({"patch": search[None]}, "backbone", "neck", "search")
    for name, (features, kernel) in joints["correlations"].items():
        maps[name] = correlate(maps[features][0], kernels[kernel][0])[None]
    maps = through(maps, "predict")
    found = [sum(maps[n][0] for n in joints[key]).transpose(2, 0, 1) for key in ("cls", "loc")]
    assert error(found, plain_float(float_model(), template, search)) < 1e-5


@pytest.mark.parametrize("length", [0, 1, 5, 8, 17, 1000])
def test_samples_span_the_input_whatever_its_length(length):
    kept = spread(range(length), 8, lambda before, index: (before, index))
    places = [index for _, index in kept]
    assert len(set(places)) == len(places) == min(length, 8)
    assert all(before == max(index - 1, 0) for before, index in kept)
    assert max(np.diff([0, *places, length])) <= max(length / 4, 1)


@pytest.mark.parametrize("shape", [(90, 120, 3), (90, 120), (3, 3, 3)])
def test_one_frame_of_any_kind_gives_every_pair(shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    made = patch_pairs([frame], CONSTANTS, 6)
    assert [(z.shape, x.shape) for z, x in made] == [((31, 31, 3), (47, 47, 3))] * 6
    assert len({x.tobytes() for _, x in made}) == 6


def test_blank_footage_is_refused():
    with pytest.raises(SourceError, match="the input is blank"):
        patch_pairs([np.full((120, 160, 3), 4, np.uint8)], CONSTANTS, 2)
