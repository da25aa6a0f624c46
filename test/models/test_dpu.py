import functools

import numpy as np
import pytest

from models.made_up import (
    fused,
    pairs,
    plain_sums,
    plain_unweighted,
    quantised_model,
    run_plainly,
)
from tiercel.executors.kv260.dpu import requantise
from tiercel.models.dpu_reference import integer_layer, round_half_away
from tiercel.models.fine_tuning import Problem, fine_tuned, least_error_exponent, rounded
from tiercel.models.graph import Layer
from tiercel.models.model import DpuForm, Weights
from tiercel.models.runner import open_network


def in_real_numbers(form, layer, *inputs):
    """The DPU by its definition. float64 holds all of these values exactly."""
    unit = {name: 2.0**-fix_point for name, fix_point in form.fix_points.items()}
    if layer.weighted:
        weight, bias = form.weights[layer.name]
        values = plain_sums(layer, inputs[0], weight * unit[f"{layer.name}.weight"])
        values += bias * unit[f"{layer.name}.bias"]
    else:
        values = plain_unweighted(layer, *inputs)
    if layer.activation != "none":
        values = values.clip(0, 6 if layer.activation == "relu6" else None)
    return np.floor(values / unit[layer.name] + 0.5).clip(-128, 127) * unit[layer.name]


def test_weights_round_ties_away_from_zero_and_activations_round_them_up():
    assert round_half_away(np.array([2.5, -2.5, 0.49, 300, -300])).tolist() == [3, -3, 0, 127, -128]
    assert round_half_away(np.nextafter(np.array([0.5], "f4"), 0)).tolist() == [0]
    assert requantise(np.array([5, -5, -6, 999, -999], "i4"), 1).tolist() == [3, -2, -3, 127, -128]
    assert requantise(np.array([5, -70], "i4"), 0).tolist() == [5, -70]
    assert requantise(np.array([5, -70], "i4"), -1).tolist() == [10, -128]


@pytest.mark.parametrize("extreme", [False, True])
def test_the_reference_is_exact(extreme):
    model = quantised_model()
    ((template, search),) = pairs(1, first_seed=50)
    if extreme:
        template, search = (
            np.where(each > 128, 255, 0).astype("u1") for each in (template, search)
        )
    network = open_network(model, "dpu")
    layer = functools.partial(in_real_numbers, model.dpu)
    wanted = fused(model.graph, run_plainly(model.graph, layer, template - 128.0, search - 128.0))
    for found, expected in zip(
        network.search(search, network.template(template)), wanted, strict=True
    ):
        assert np.array_equal(found, expected)
        assert len(np.unique(found)) > 10


def test_sums_too_large_for_float32_are_still_exact():
    layer = Layer("deep", "neck", "conv", ("x",), 32, size=3)
    rng = np.random.default_rng(0)
    # Large products first and their negatives last, so that only the lowest bits are left.
    half = rng.integers(100, 128, (32, 4096 * 9 // 2))
    flat = np.concatenate([half, rng.permuted(-half, axis=1)], axis=1)
    flat[:, -1] += np.arange(32) % 2
    weight = flat.reshape(32, 3, 3, 4096).transpose(0, 3, 1, 2).astype("i1")
    fix_points = dict.fromkeys(["x", "deep", "deep.weight", "deep.bias"], 0)
    form = DpuForm({"deep": Weights(weight, np.zeros(32, "i1"))}, fix_points)
    result = integer_layer(layer, form)(np.full((4, 4, 4096), 127, "i1"))
    assert (result == 127 * (np.arange(32) % 2)).all()


@pytest.mark.parametrize("fix_points", [(3, 5, 2), (5, 3, 6), (4, 4, 4)])
def test_an_add_aligns_its_inputs_and_rounds_once(fix_points):
    layer = Layer("sum", "neck", "add", ("a", "b"), 1)
    form = DpuForm({}, dict(zip(("a", "b", "sum"), fix_points, strict=True)))
    a, b = (np.mgrid[-128:128, -128:128][..., None]).astype("i1")
    wanted = in_real_numbers(form, layer, a / 2 ** fix_points[0], b / 2 ** fix_points[1])
    assert np.array_equal(integer_layer(layer, form)(a, b), wanted * 2 ** fix_points[2])


def test_the_scale_of_least_error_clips_a_lone_outlier():
    values = np.random.default_rng(0).uniform(-0.9, 0.9, 100_000)
    assert least_error_exponent(values, -20, 20) == 7
    assert least_error_exponent(np.append(values, 1.1), -20, 20) == 7
    assert least_error_exponent(np.append(values, [1.9] * 100), -20, 20) == 6
    assert least_error_exponent(values, 0, 5) == 5


@pytest.mark.parametrize(("groups", "width", "outputs"), [(1, 40, 8), (1, 800, 4), (12, 9, 1)])
def test_fine_tuning_beats_rounding_on_samples_it_has_not_seen(groups, width, outputs):
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((groups, 8000, 4)) @ rng.standard_normal((groups, 4, width))
    real = 20 + 8 * causes
    inputs = round_half_away(0.97 * real)  # as if the layers before had lost a little
    weight = rng.standard_normal((groups, width, outputs)).astype("f4") / np.float32(width**0.5)
    bias = rng.standard_normal((groups, 1, outputs)).astype("f4")
    targets = (real @ weight + bias).astype("f4")
    problem = Problem(inputs[:, 500:], targets[:, 500:], weight, bias, np.ones_like(bias))

    def loss(solution):
        sums = inputs[:, :500] @ solution.weight.astype(float)
        sums += solution.bias * 2.0**solution.bias_shift
        return np.square(sums / 2**solution.output_shift - targets[:, :500]).mean()

    assert loss(fine_tuned(problem)) < 0.6 * loss(rounded(problem))
