import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from llvmlite import binding

from models.made_up import (
    CONSTANTS,
    LAYERS,
    error,
    float_model,
    pairs,
    plain_float,
    plain_unweighted,
    quantised_model,
)
from tiercel.errors import FrameError, SettingError
from tiercel.models import onnx_int8, winograd
from tiercel.models.correlation import correlate
from tiercel.models.errors import ModelError
from tiercel.models.graph import Layer
from tiercel.models.model_file import write_model
from tiercel.models.onnx_integer_ops import signed_weights_are_exact
from tiercel.models.quantisation import quantise
from tiercel.models.runner import open_network
from tiercel.models.sessions import open_session
from tiercel.realtime.clock import StageClock

UNSEEN = pairs(4, first_seed=100)


def run(model, precision, samples=UNSEEN):
    network = open_network(model, precision, threads=1)
    return [each for z, x in samples for each in network.search(x, network.template(z))]


def test_float_matches_plain_loops():
    model = float_model()
    assert error(run(model, "float", UNSEEN[:1]), plain_float(model, *UNSEEN[0])) < 1e-5


@pytest.mark.parametrize("unevenness", [1, 100])
@pytest.mark.parametrize(("precision", "allowed"), [("int8", 0.06), ("dpu", 0.15)])
def test_int8_stays_near_float_however_unlike_the_channels(precision, allowed, unevenness):
    model = quantise(float_model(unevenness=unevenness), pairs(24), dpu=precision == "dpu")
    assert 0 < error(run(model, precision), run(model, "float")) < allowed


def test_a_blank_video_still_gives_a_model_that_runs():
    blank = [tuple(np.zeros_like(patch) for patch in UNSEEN[0])]
    model = quantise(float_model(), blank)
    assert all(np.isfinite(each).all() for each in run(model, "int8") + run(model, "dpu"))


def test_unsigned_weights_for_cpus_without_vnni_give_the_same_result(monkeypatch):
    natural = run(quantised_model(), "int8")
    monkeypatch.setattr(onnx_int8, "signed_weights_are_exact", lambda: False)
    assert error(run(quantised_model(), "int8"), natural) < 1e-3


def test_the_probe_knows_which_cpus_saturate():
    has = binding.get_host_cpu_features().get
    saturates = has("avx2") and not (has("avx512vnni") or has("avxvnni"))
    assert signed_weights_are_exact() == (not saturates)


@pytest.mark.parametrize(("dilation", "search_size"), [(1, 47), (1, 51), (2, 55), (3, 47)])
def test_winograd_tiles_give_the_convolution(monkeypatch, dilation, search_size):
    constants = dataclasses.replace(CONSTANTS, search_size=search_size)
    dilated = {"padding": dilation, "dilation": dilation}
    layers = [dataclasses.replace(x, **dilated) if x.name == "level" else x for x in LAYERS]
    monkeypatch.setattr(winograd, "pays", lambda layer, *_: layer.tileable)
    model = quantise(float_model(tuple(layers), constants), pairs(24, 0, constants), dpu=False)
    unseen = pairs(3, 100, constants)
    assert list(model.int8.tiles) == ["level"]
    assert error(run(model, "int8", unseen), run(model, "float", unseen)) < 0.08


def test_only_wide_layers_on_large_maps_are_tiled():
    layer = Layer("x", "backbone", "conv", ("y",), 512, size=3, padding=2, dilation=2)
    assert winograd.pays(layer, 31, 512)
    assert not winograd.pays(layer, 31, 64)
    assert not winograd.pays(layer, 9, 512)
    assert not winograd.pays(dataclasses.replace(layer, stride=2), 31, 512)


@pytest.mark.parametrize(
    ("side", "size", "channels"), [(29, 5, 32), (24, 4, 16), (7, 3, 21), (3, 3, 5), (2, 1, 17)]
)
def test_correlation_of_integers_is_exact(side, size, channels):
    rng = np.random.default_rng(side)
    features, kernel = (rng.integers(-128, 128, (n, n, channels), np.int8) for n in (side, size))
    layer = Layer("match", "correlation", "correlate", ("a", "b"), channels)
    assert np.array_equal(correlate(features, kernel), plain_unweighted(layer, features, kernel))


def test_correlation_refuses_shapes_that_would_read_out_of_bounds():
    with pytest.raises(ValueError, match="cannot correlate"):
        correlate(np.zeros((5, 5, 16)), np.zeros((3, 3, 8)))


@pytest.mark.parametrize("precision", ["float", "int8", "dpu"])
def test_threads_and_targets_share_one_network(precision):
    network = open_network(quantised_model(), precision)
    jobs = [(search, network.template(template)) for template, search in UNSEEN]
    alone = [np.concatenate(network.search(*job)) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: np.concatenate(network.search(*job)), jobs * 10))
    assert np.array_equal(together, alone * 10)
    assert not np.array_equal(alone[0], alone[1])


def test_search_laps_its_stages_and_returns_pysots_layout():
    network, clock = open_network(quantised_model()), StageClock()
    cls, loc = network.search(UNSEEN[0][1], network.template(UNSEEN[0][0]), clock)
    assert list(clock.stages_ms) == ["backbone", "neck", "head"]
    assert (cls.shape, loc.shape, network.map_size) == ((2, 7, 7), (4, 7, 7), 7)
    assert cls.dtype == loc.dtype == np.float32


def test_refusals_say_what_to_do():
    with pytest.raises(ModelError, match="tiercel model quantise"):
        open_network(float_model(), "int8")
    with pytest.raises(SettingError, match="did you mean 'int8'"):
        open_network(float_model(), "in8")
    with pytest.raises(FrameError, match="31x31 BGR"):
        open_network(float_model(), "float").template(UNSEEN[0][1])
    with pytest.raises(ModelError, match="31 and 47 pixels"):
        quantise(float_model(), [])


def test_running_and_quantising_import_neither_torch_nor_onnx(tmp_path):
    write_model(quantised_model(), tmp_path / "tiny")
    script = (
        "import sys, tiercel.models.quantisation, tiercel.models.runner as runner\n"
        "for precision in 'float', 'int8', 'dpu': runner.open_network(sys.argv[1], precision)\n"
        "assert not {'torch', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "tiny"], check=True)


def test_a_graph_given_as_bytes_cannot_read_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[400] x) => (float[400] y) {y = Add(x, w)}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(400, "f4"), "w"))
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights")
    assert open_session(tmp_path / "split.onnx").run(None, {"x": np.ones(400, "f4")})[0][0] == 2
    with pytest.raises(ModelError, match=r"^cannot load the network: [^\n]+$"):
        open_session((tmp_path / "split.onnx").read_bytes())
