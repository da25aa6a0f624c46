"""The correlation core's Verilog against integers in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kv260.halting_bench import HaltingBench
from tiercel_hw.bench import Bench
from tiercel_hw.correlation import CorrelationCore


def reference(features, kernel, shift):
    """Both are (groups, side, side, lanes)."""
    windows = sliding_window_view(features.astype(np.int32), kernel.shape[1:3], axis=(1, 2))
    sums = np.einsum("grclyx,gyxl->grcl", windows, kernel.astype(np.int32))
    return np.floor(sums / 2**shift + 0.5).clip(-128, 127).astype(np.int8)


def job(features, kernel):
    groups, side, size = len(features), features.shape[1], kernel.shape[1]
    whole = np.pad(kernel, [(0, 0), (5 - size, 0), (5 - size, 0), (0, 0)])
    packet = np.hstack([each.reshape(groups, -1) for each in (whole, features)])
    return {"data": packet}, {"data": groups * (side - size + 1) ** 2 * 4}


def assert_exact(bench, features, kernel, shift):
    sizes = {"side": features.shape[1], "size": kernel.shape[1]}
    outcome = bench.job(*job(features, kernel), **sizes, shift=shift)
    found = outcome.received["data"].view(np.int8)
    np.testing.assert_array_equal(found, reference(features, kernel, shift).ravel())
    return outcome


def maps(rng, groups, side, size, values=range(-128, 128)):
    return [rng.choice(np.array(values, np.int8), (groups, n, n, 4)) for n in (side, size)]


@pytest.mark.parametrize("stalls", [0, 0.3, 0.95])
def test_any_sizes_and_shifts_under_stalls(stalls):
    rng, bench = np.random.default_rng(1), Bench(CorrelationCore, stalls, seed=1)
    for size in range(1, 6):
        for side in size, size + 1, size + 2, 14:
            for shift in 0, 1, 4, 9, 12:
                limit = min(3 << shift // 2, 128)  # so that some results saturate, and most do not
                pair = maps(rng, rng.integers(1, 6), side, size, range(-limit, limit))
                assert_exact(bench, *pair, shift)


@pytest.mark.parametrize("shift", range(17))
def test_extreme_values(shift):
    rng, bench = np.random.default_rng(shift), Bench(CorrelationCore, 0.1, seed=shift)
    features, kernel = maps(rng, 3, 7, 5, [-128, 127])
    features[0], kernel[0] = (-128, -128, 127, 127), (-128, 127, -128, 127)
    assert_exact(bench, features, kernel, shift)


@pytest.mark.parametrize("side", [127, 128])
def test_the_longest_lines(side):
    assert_exact(Bench(CorrelationCore), *maps(np.random.default_rng(2), 1, side, 5), 9)


def test_a_receiver_that_stops_loses_nothing():
    rng = np.random.default_rng(5)
    assert_exact(HaltingBench(CorrelationCore), *maps(rng, 5, 12, 1), 6)


def test_a_reset_in_any_cycle_leaves_nothing_behind():
    rng, bench = np.random.default_rng(3), Bench(CorrelationCore, 0.2, seed=3)
    for cycle in range(1, 130):
        bench.interrupt(cycle, *job(*maps(rng, 3, 6, 2)), side=6, size=2, shift=3)
        assert_exact(bench, *maps(rng, 2, 7, 4), 8)


def test_resnet_50s_correlation_takes_56000_cycles_at_most_whatever_the_data():
    rng, bench = np.random.default_rng(4), Bench(CorrelationCore)
    cycles = {
        assert_exact(bench, *maps(rng, 64, 29, 5, values), shift).cycles
        for values, shift in [(range(-128, 128), 9), ([0], 0), ([-128], 16)]
    }
    assert len(cycles) == 1
    assert cycles.pop() <= 56_000
