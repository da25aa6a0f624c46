"""SiamRPN++ as the DPU's programs, the DPU's limits, and the driver that both executors share."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from models.made_up import LAYERS, float_model, pairs, quantised_model
from tiercel.errors import ExecutorError, SettingError
from tiercel.executors.kv260.dpu import Dpu, Ports, Tensor
from tiercel.models.dpu_network import open_dpu_network, reference_correlate, split_network
from tiercel.models.dpu_program import DpuLayer, map_shapes
from tiercel.models.errors import ModelError
from tiercel.models.model_file import BUNDLED, read_model
from tiercel.models.quantisation import quantise
from tiercel.models.runner import open_network
from tiercel.realtime.clock import StageClock


@pytest.mark.parametrize("make", [quantised_model, lambda: read_model(BUNDLED)])
def test_the_split_network_gives_the_references_integers(make):
    model, clock = make(), StageClock()
    ((template, search),) = pairs(1, 50, model.constants)
    whole = open_network(model, "dpu")
    split = open_dpu_network(model, "kv260_sim", "", reference_correlate)
    found = split.search(search, split.template(template), clock)
    assert all(map(np.array_equal, found, whole.search(search, whole.template(template))))
    assert list(clock.stages_ms) == ["backbone", "correlation", "head"]


def test_a_layer_too_wide_for_its_dilation_runs_in_pieces(monkeypatch):
    model, ((template, search),) = quantised_model(), pairs(1, 50)
    monkeypatch.setattr("tiercel.models.dpu_network.MAX_CHANNELS", 20)
    layers = split_network(model).search.layers
    assert [each.channels for each in layers if each.op == "depthwise"] == [10, 10, 1]
    networks = (
        open_network(model, "dpu"),
        open_dpu_network(model, "kv260_sim", "", reference_correlate),
    )
    assert all(map(np.array_equal, *(x.search(search, x.template(template)) for x in networks)))


def test_a_network_that_cannot_be_split_says_why():
    with pytest.raises(ModelError, match="quantise --dpu"):
        split_network(float_model())
    with pytest.raises(ModelError, match="set dpu_folder"):
        open_dpu_network(quantised_model(), "kv260", "", reference_correlate)
    padded = tuple(replace(x, padding=1) if x.name == "kernel" else x for x in LAYERS)
    with pytest.raises(ModelError, match="the crop before kernel"):
        split_network(quantise(float_model(padded), pairs(2)))


def test_a_tag_changes_with_any_weight_or_fix_point():
    program = split_network(quantised_model()).search
    weights, fix_points = program.form.weights, program.form.fix_points
    forms = [
        replace(
            program.form,
            weights={**weights, "stem": weights["stem"]._replace(bias=~weights["stem"].bias)},
        ),
        replace(program.form, fix_points={**fix_points, "stem.bias": fix_points["stem.bias"] - 1}),
    ]
    assert len({replace(program, form=form).tag for form in (program.form, *forms)}) == 3


@pytest.mark.parametrize(
    ("op", "channels", "most", "too_much", "limit"),
    [
        ("conv", 16, {"size": 16}, {"size": 17}, "kernel size"),
        ("conv", 16, {"stride": 8}, {"stride": 9}, "stride"),
        ("conv", 16, {"channels": 4096}, {"channels": 4097}, "channels"),
        ("conv", 1024, {"dilation": 4}, {"dilation": 5}, "dilation times input channels"),
        ("conv", 2048, {"size": 4}, {"size": 5}, "words of 16 weights"),
        ("conv", 16, {"size": 3, "padding": 2}, {"padding": 3}, "padding"),
        ("depthwise", 16, {"size": 45}, {"size": 46}, "words of 16 weights"),
        ("max_pool", 16, {"size": 33, "padding": 15}, {"padding": 16}, "padding"),
    ],
)
def test_each_limit_names_the_layer_that_breaks_it(op, channels, most, too_much, limit):
    inputs = {"x": (50, 50, channels)}
    layer = replace(DpuLayer("big", "backbone", op, ("x",), channels), **most)
    map_shapes(inputs, (layer,))
    with pytest.raises(SettingError, match=f"cannot run big: its {limit}"):
        map_shapes(inputs, (replace(layer, **too_much),))


def ports(first, second, shape=(1, 1, 4)):
    return Ports({"x": Tensor(shape, first)}, {"y": Tensor(shape, second)})


@pytest.mark.parametrize(
    ("own", "wanted"),
    [
        ((3, 3), [5, -5, 100, -128]),
        ((2, 2), [6, -4, 100, -128]),
        ((4, 4), [5, -5, 64, -64]),
        ((3, 2), [10, -10, 127, -128]),
    ],
)
def test_maps_are_rescaled_to_and_from_the_runners_fix_points(own, wanted):
    runner = SimpleNamespace(ports=ports(*own), execute=lambda maps: {"y": maps["x"]})
    found = Dpu(runner, ports(3, 3), "it").run({"x": np.array([[[5, -5, 100, -128]]], "i1")})
    assert (found["y"].dtype, found["y"].ravel().tolist()) == (np.int8, wanted)


@pytest.mark.parametrize("own", [ports(3, 11), ports(3, 3, (1, 4, 1))])
def test_a_runner_that_does_not_fit_is_refused(own):
    with pytest.raises(ExecutorError, match="but the network needs"):
        Dpu(SimpleNamespace(ports=own), ports(3, 3), "it")
