"""The mixture core's Verilog against its integer reference."""

import numpy as np
import pytest

from foreground.clips import busy_clip
from tiercel.foreground.kv260_format import fixed_point, stream_settings
from tiercel.foreground.kv260_reference import made_up_state, reference_step
from tiercel.foreground.mixture import frame_constants
from tiercel.foreground.settings import MixtureSettings
from tiercel_hw.bench import Bench
from tiercel_hw.mixture import MixtureCore

CHANNELS = pytest.mark.parametrize("channels", [3, 1])


def registers(rate, frames=1, fresh=0, **settings):
    constants = frame_constants(MixtureSettings(**settings), rate, frames)
    return fixed_point(constants) | {"fresh": fresh}


def job(state, pixels, values, show_background=False):
    sizes = {"frame": pixels.size if show_background else len(pixels), "state": state.nbytes}
    values = values | stream_settings(*pixels.shape, show_background)
    return ({"frame": pixels, "state": state}, sizes), values


def check(bench, state, pixels, values, show_background=False):
    streams, values = job(state, pixels, values, show_background)
    outcome = bench.job(*streams, **values)
    state, mask, background = reference_step(state, pixels, values)
    assert np.array_equal(outcome.received["state"].view(np.uint16), state.ravel())
    assert np.array_equal(outcome.received["frame"], (mask, background)[show_background].ravel())
    return state, mask, outcome


@CHANNELS
@pytest.mark.parametrize("stalls", [0.3, 0.9])
def test_a_clip_is_exact_under_stalls(channels, stalls):
    bench, seen = Bench(MixtureCore, stalls), set()
    state = np.full((112, 2 + channels, 5), 12_345, np.uint16)
    for count, frame in enumerate(busy_clip((7, 16, channels), 24), 1):
        values = registers(1 / (2 * count), count, fresh=count == 1)
        state, mask, _ = check(bench, state, frame.reshape(-1, channels), values, count % 4 == 0)
        seen.update(mask.tolist())
    assert seen == {0, 127, 255}
    assert state[:, 0, 4].any()


@CHANNELS
def test_any_state_and_extreme_settings_are_exact(channels):
    bench, rng = Bench(MixtureCore, 0.1), np.random.default_rng(channels)
    for trial, rate in enumerate([0, 1e-9, 1e-5, 0.002, 0.3, 0.5, 0.97, 1] * 5):
        settings = {
            name: rng.choice([each.low, each.high, each.default])
            for name, each in MixtureSettings.declarations().items()
            if each.low is not None
        }
        limits = sorted((settings["min_variance"], settings["max_variance"]))
        settings["min_variance"], settings["max_variance"] = limits
        values = registers(rate, trial, **settings)
        count = 16 * rng.choice([1, 7, 25])
        check(bench, *made_up_state(rng, count, channels), values, trial % 3 == 0)


@pytest.mark.parametrize("cycles", [1, 9, 60, 131, 300])
def test_a_reset_in_mid_transfer_leaves_nothing_behind(cycles):
    bench, rng = Bench(MixtureCore, 0.3, cycles), np.random.default_rng(cycles)
    for before, after in ((3, 1), (1, 3)):
        streams, values = job(*made_up_state(rng, 160, before), registers(0.1))
        bench.interrupt(cycles, *streams, **values)
        check(bench, *made_up_state(rng, 48, after), registers(0.1))


@CHANNELS
@pytest.mark.parametrize("show_background", [False, True])
def test_the_state_stream_is_busy_whatever_the_data(channels, show_background):
    bench, rng = Bench(MixtureCore), np.random.default_rng(0)
    state, pixels = made_up_state(rng, 64 * 48, channels)
    first, second = (
        check(bench, each, pixels, registers(0.01), show_background)[2]
        for each in (state, 0 * state)
    )
    assert first.busiest >= 0.97
    assert first.cycles == second.cycles
