"""The DPU's driver on the real `vart` and `xir` modules, with a plug-in in the DPU's place."""

import ast
import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from detection.exported import exported_yolo
from detection.tiny_models import cell_frames
from models.made_up import pairs, picture, quantised_model
from tiercel.box import Box
from tiercel.cli.app import main
from tiercel.detection import detector
from tiercel.errors import DeviceError, FrameError
from tiercel.executors import choice
from tiercel.executors.kv260 import dpu_vart
from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.dpu import FINGERPRINT
from tiercel.models import dpu_loading
from tiercel.models.dpu_folder import write_folder
from tiercel.models.dpu_network import open_dpu_network, reference_correlate, split_network
from tiercel.models.errors import ModelError
from tiercel.models.model_file import write_model
from tiercel.models.runner import open_network
from tiercel.tracking import kv260_searcher
from tiercel.tracking.siamrpn import SiamRpnTracker

HERE = Path(__file__).parent
XCLBIN = Path("/nowhere/dpu.xclbin")


@pytest.fixture
def xir():
    import xir

    return xir


@pytest.fixture(autouse=True)
def _board(monkeypatch):
    """Only the bitstream and the DPU are missing."""
    from kv260.xir_compiler import PLUG_IN

    monkeypatch.setenv("LD_LIBRARY_PATH", str(PLUG_IN.parent))
    monkeypatch.setattr(dpu_loading, "open_board", lambda _: SimpleNamespace(xclbin=XCLBIN))
    monkeypatch.setitem(detector._OPENERS, "kv260", lambda: None)


def run_compile_script(folder, options=""):
    command = folder.parent / "vai_c_xir"
    command.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{HERE}/xir_compiler.py" "$@" {options}'
    )
    command.chmod(0o755)
    environment = os.environ | {"PATH": f"{folder.parent}:{os.environ['PATH']}"}
    script = [sys.executable, folder / "compile.py"]
    return subprocess.run(script, env=environment, capture_output=True, text=True, check=False)


def compiled(folder, *programs):
    if programs:
        write_folder(folder, programs)
    result = run_compile_script(folder)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="module")
def program():
    """Its outputs sort in another order than they are declared in."""
    (program,) = split_network(quantised_model()).predict
    return replace(program, outputs=program.outputs[::-1])


@pytest.fixture(scope="module")
def good_folder(program, tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("good") / "dpu", program)


@pytest.fixture
def xmodel(good_folder, tmp_path):
    return Path(shutil.copy(good_folder / "predict_0.xmodel", tmp_path))


@pytest.fixture
def edit(xir, xmodel):
    def edit(change):
        graph = xir.Graph.deserialize(str(xmodel))
        parts = graph.get_root_subgraph().toposort_child_subgraph()
        change(*(each for each in parts if each.get_attr("device") == "DPU"))
        graph.serialize(str(xmodel))

    return edit


def load(program, xmodel, executor="kv260"):
    return dpu_loading.load_programs([program], executor, str(xmodel.parent))[0]


def refusal(program, xmodel):
    with pytest.raises(ModelError, match=r"predict_0\.xmodel") as caught:
        load(program, xmodel)
    return str(caught.value)


def maps(program, seed=0):
    return {"match": np.random.default_rng(seed).integers(-128, 128, program.inputs["match"], "i1")}


def same(found, wanted):
    return found.keys() == wanted.keys() and all(np.array_equal(found[x], wanted[x]) for x in found)


def test_siamrpn_gives_the_integers_of_its_reference(tmp_path):
    model, file, folder = quantised_model(), tmp_path / "m.tiercel", tmp_path / "dpu"
    write_model(model, file)
    assert main(["model", "export-dpu", str(file), "--out", str(folder)]) == 0
    ((template, search),) = pairs(1, first_seed=50)
    network = open_dpu_network(model, "kv260", str(compiled(folder)), reference_correlate)
    found, wanted = (
        x.search(search, x.template(template)) for x in (network, open_network(model, "dpu"))
    )
    assert all(map(np.array_equal, found, wanted))


def test_the_bundled_tracker_follows_as_its_reference_does(tmp_path, monkeypatch):
    """Its cores are simulated, so the whole executor runs on the vendor's own drivers."""
    monkeypatch.setitem(choice._OPENERS, "kv260", lambda: None)
    monkeypatch.setattr(kv260_searcher, "open_board", lambda _: open_board("kv260_sim"))
    assert main(["model", "export-dpu", "--out", str(tmp_path / "dpu")]) == 0
    real = SiamRpnTracker(executor="kv260", dpu_folder=compiled(tmp_path / "dpu"))
    reference, scene = SiamRpnTracker(executor="cpu", arithmetic="dpu"), picture(160, 0)
    for tracker in real, reference:
        tracker.start(scene, Box(60, 60, 40, 40))
    for step in 3, 6:
        moved = np.roll(scene, step, axis=1)
        assert (track := real.update(moved)) == reference.update(moved)
        assert track.box.x == pytest.approx(60 + step, abs=2)


@pytest.mark.parametrize(("form", "activation"), [("yolox", "silu"), ("yolov8", "leaky")])
def test_a_yolo_gives_the_detections_of_its_reference(tmp_path, form, activation):
    path, folder = exported_yolo(tmp_path, form, activation)
    settings = {"dpu_folder": compiled(folder), "min_score": 0, "max_detections": 1000}
    real, reference = (
        detector.Detector(path, executor=x, **settings) for x in ("kv260", "kv260_sim")
    )
    assert real.executor == "kv260"
    for frame in cell_frames(3, seed=5):
        assert real.detect(frame) == reference.detect(frame) != []


def test_threads_share_a_program_and_any_layout_of_an_array_is_read_rightly(program, xmodel):
    dpu, reference = load(program, xmodel), load(program, xmodel, "kv260_sim")
    inputs = [maps(program, seed) for seed in range(16)]
    inputs[0]["match"] = inputs[0]["match"].transpose(1, 0, 2)
    inputs[1]["match"] = inputs[1]["match"][::-1]
    inputs[2]["match"].flags.writeable = False
    with ThreadPoolExecutor(4) as pool:
        assert all(map(same, list(pool.map(dpu.run, inputs)), map(reference.run, inputs)))


def test_a_wrong_array_is_refused_and_the_next_one_served(program, xmodel):
    dpu, good = load(program, xmodel), maps(program)["match"]
    wanted = dpu.run({"match": good})
    for bad in good.view("u1"), good.astype("f4"), good[1:], good[None], good.T, good.tolist():
        with pytest.raises(FrameError, match="match"):
            dpu.run({"match": bad})
    with pytest.raises(FrameError, match="no array for match"):
        dpu.run({"other": good})
    assert same(dpu.run({"match": good}), wanted)


def test_another_fix_point_is_rescaled(program, xmodel, edit):
    def coarser(dpu):
        for tensor in dpu.get_output_tensors():
            for each in tensor, tensor.producer:
                each.set_attr("fix_point", each.get_attr("fix_point") - 1)

    edit(coarser)
    found, wanted = (load(program, xmodel, x).run(maps(program)) for x in ("kv260", "kv260_sim"))
    assert {np.abs(found[name] - wanted[name].astype(int)).max() for name in wanted} == {1}


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda content: content[: len(content) // 2], "VART stopped.*XIR_READ_PB_FAILURE"),
        (lambda content: np.random.default_rng(0).bytes(999), "VART stopped.*XIR_READ_PB_FAILURE"),
        (lambda content: content.replace(b"conv2d", b"concat"), "VART stopped"),
        (lambda content: b"", "not been compiled"),
    ],
)
def test_a_damaged_file_is_refused(program, xmodel, damage, reason):
    xmodel.write_bytes(damage(xmodel.read_bytes()))
    with pytest.raises(ModelError, match=reason):
        load(program, xmodel)


def test_a_folder_that_was_not_compiled_is_refused(program, xir, xmodel):
    graph = xir.Graph("plain")
    graph.create_op("x", "data", {"shape": [1], "data_type": "FLOAT32"})
    graph.serialize(str(xmodel))
    assert "not been compiled" in refusal(program, xmodel)
    xmodel.unlink()
    assert "missing" in refusal(program, xmodel)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda dpu: dpu.set_attr("device", "CPU"), "0 DPU subgraphs"),
        (
            lambda dpu: dpu.get_parent().toposort_child_subgraph()[-1].set_attr("device", "DPU"),
            "2 DPU",
        ),
        (lambda dpu: dpu.set_attr("runner", "text"), "as its runner"),
        (
            lambda dpu: dpu.set_attrs({"device": "DPU", "runner": dpu.get_attr("runner")}),
            "is unknown",
        ),
        (lambda dpu: dpu.get_output_tensors().pop().set_attrs({"x": 1}), "with a fix point"),
        (lambda dpu: dpu.get_output_tensors().pop().set_attr("fix_point", 40), "fix point 40"),
    ],
)
def test_a_wrong_attribute_is_refused(program, xmodel, edit, change, reason):
    edit(change)
    assert reason in refusal(program, xmodel)


def test_a_later_releases_fingerprint_is_refused(program, xmodel, edit):
    from kv260.xir_compiler import set_fingerprint

    edit(lambda dpu: set_fingerprint(dpu, 0x101000056010407))
    assert f"0x101000056010407, but that of Vitis AI 2.5's B4096 is {FINGERPRINT:#x}" in refusal(
        program, xmodel
    )


def test_a_library_that_the_file_names_is_never_loaded(program, xmodel, edit, tmp_path):
    mark, library = tmp_path / "ran", tmp_path / dpu_vart.RUNNER_LIBRARY
    code = f'#include <stdio.h>\n__attribute__((constructor)) void f() {{ fopen("{mark}", "w"); }}'
    subprocess.run(["gcc", "-shared", "-o", library, "-xc", "-"], input=code.encode(), check=True)
    edit(lambda dpu: dpu.set_attr("runner", {"run": str(library)}))
    assert "as its runner" in refusal(program, xmodel)
    assert not mark.exists()
    with pytest.MonkeyPatch.context() as unguarded:
        unguarded.setattr(dpu_vart, "RUNNER_LIBRARY", str(library))
        assert "create_runner" in refusal(program, xmodel)
    assert mark.exists()


def test_a_file_from_other_weights_is_refused(program, xmodel):
    weights = program.form.weights
    form = replace(program.form, weights={**weights, "loc": weights["more_loc"]})
    assert "compiled from another network" in refusal(replace(program, form=form), xmodel)


def test_a_file_of_other_shapes_is_refused(program, tmp_path):
    larger = replace(program, inputs={"match": (9, 9, 18)})
    vars(larger)["tag"] = program.tag
    folder = compiled(tmp_path / "dpu", larger)
    assert "shape (9, 9, 18)" in refusal(program, folder / "predict_0.xmodel")


def test_wrong_first_results_are_refused(program, xmodel, edit):
    def blank(dpu):
        for op in dpu.get_ops():
            if op.get_type() == "const":
                op.set_attr("data", bytes(len(op.get_attr("data"))))

    edit(blank)
    with pytest.raises(DeviceError, match="disagrees with the CPU"):
        load(program, xmodel)


@pytest.mark.parametrize(("fault", "reason"), [("SIGABRT", "stopped"), ("SIGSTOP", "no answer")])
def test_a_dpu_that_aborts_or_hangs_costs_one_run(
    program, xmodel, edit, monkeypatch, fault, reason
):
    edit(lambda dpu: dpu.set_attr("fault", fault))
    dpu = load(program, xmodel)
    with monkeypatch.context() as patch:
        if fault == "SIGSTOP":
            patch.setattr(dpu_vart, "PATIENCE", 0.2)
        with pytest.raises(DeviceError, match=reason):
            dpu.run(maps(program))
    assert same(dpu.run(maps(program)), load(program, xmodel, "kv260_sim").run(maps(program)))


def test_a_file_that_changes_is_not_loaded_again_after_a_fault(program, xmodel, edit):
    edit(lambda dpu: dpu.set_attr("fault", "SIGABRT"))
    dpu = load(program, xmodel)
    edit(lambda dpu: dpu.set_attr("runner", {"run": "other.so"}))
    for reason in "stopped", "has changed since it was checked":
        with pytest.raises(DeviceError, match=reason):
            dpu.run(maps(program))


def test_the_child_is_given_the_overlays_firmware_and_ends_with_its_last_user(program, xmodel):
    before = set(psutil.Process().children())
    dpu = load(program, xmodel)
    (child,) = set(psutil.Process().children()) - before
    assert child.environ()["XLNX_VART_FIRMWARE"] == str(XCLBIN)
    del dpu
    gc.collect()
    assert not child.is_running()


def test_the_compile_script_refuses_a_graph_that_is_left_to_the_cpu(program, tmp_path):
    write_folder(folder := tmp_path / "dpu", [program])
    result = run_compile_script(folder, "--on-cpu const")
    assert result.returncode == 1
    assert "to the CPU" in result.stderr
    assert not list(folder.rglob("*.xmodel"))
    ast.parse((folder / "compile.py").read_text(), feature_version=(3, 7))
