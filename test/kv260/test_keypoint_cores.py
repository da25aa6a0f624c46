"""The Verilog of the Normalize and Hamming cores against their integer references."""

import numpy as np
import pytest

from tiercel_hw.bench import Bench
from tiercel_hw.hamming import HammingCore
from tiercel_hw.normalize import NormalizeCore

TOP = 2**26 - 1


def normalize_reference(row):
    """In Python's integers: the new values, the mean and the scale."""
    mean = (sum(row) + len(row) // 2) // len(row)
    deviation = sum(abs(value - mean) for value in row)
    scale = (len(row) << 50) // deviation if 2 * deviation > len(row) else 0
    return [((value - mean) * scale + 2**33) >> 34 for value in row], mean, scale


def normalize_job(points):
    packet = np.tile(points.astype(np.uint32), (3, 1))
    return ({"data": packet}, {"data": 16 * len(points)}), {"count": len(points)}


def check_normalize(bench, points):
    streams, settings = normalize_job(points)
    outcome = bench.job(*streams, **settings)
    rows, results = outcome.received["data"].view(np.int32).reshape(-1, 4).T, outcome.results
    for at, row in enumerate(points.T.tolist()):
        scale = results[f"scale_high_{at}"] << 32 | results[f"scale_low_{at}"]
        assert (rows[at].tolist(), results[f"mean_{at}"], scale) == normalize_reference(row)
    return outcome


@pytest.mark.parametrize("stalls", [0, 0.4, 0.9])
def test_normalize_is_exact_at_any_size_and_spread(stalls):
    bench, rng = Bench(NormalizeCore, stalls), np.random.default_rng(0)
    for count in (1, 2, 3, 17, 64, 333):
        check_normalize(bench, rng.integers(0, [TOP, 3, 2, 1000], (count, 4), endpoint=True))
        check_normalize(bench, rng.choice([0, TOP], (count, 4)))


def test_normalize_is_exact_for_the_most_points_with_one_far_off():
    points = np.tile([0, TOP, TOP, 0], (2**15 - 1, 1))
    points[5] = TOP, 0, TOP, 2**14 - 1
    points[6, 3] = 1
    assert check_normalize(Bench(NormalizeCore), points).busiest >= 0.99


@pytest.mark.parametrize("cycles", [5, 70, 150, 230, 310])
def test_normalize_recovers_from_a_reset_in_any_pass(cycles):
    bench, rng = Bench(NormalizeCore, 0.2, cycles), np.random.default_rng(cycles)
    streams, settings = normalize_job(rng.integers(0, TOP, (50, 4)))
    bench.interrupt(cycles, *streams, **settings)
    check_normalize(bench, rng.integers(0, TOP, (21, 4)))


def records(rng, count, point):
    """Few different descriptors, so that distances tie; blank and full ones among them."""
    kinds = rng.integers(0, 256, (40, 32), np.uint8)
    kinds[:10], kinds[10:20] = 0, 255
    places = np.sort(rng.choice([-32_768, -1, 32_767, *range(9)], (count, 2, 2)), axis=2)
    if point:
        places[..., 1] = places[..., 0]
    windows = places.reshape(count, 4).astype(np.int16).view(np.uint8)
    return np.hstack([rng.choice(kinds, count), windows, np.full((count, 8), 255, np.uint8)])


def hamming_reference(features, sought):
    table = np.unpackbits(sought[:, None, :32] ^ features[:, :32], axis=2).sum(axis=2)
    x, _, y, _ = features[:, 32:40].copy().view(np.int16).T
    left, right, top, bottom = sought[:, 32:40].copy().view(np.int16).T[..., None]
    table = np.where((left <= x) & (x <= right) & (top <= y) & (y <= bottom), table, 511)
    best, second = np.sort(np.c_[table, np.full(len(table), 511)].astype(int))[:, :2].T
    return table.argmin(axis=1) | best << 9 | second << 18


def hamming_job(rng, count, groups):
    features, sought = records(rng, count, point=True), records(rng, 8 * groups, point=False)
    streams = {"data": np.vstack([features, sought])}, {"data": 4 * len(sought)}
    settings = {"last_feature": count - 1, "last_group": groups - 1}
    return streams, settings, hamming_reference(features, sought)


def check_hamming(bench, rng, count, groups):
    streams, settings, expected = hamming_job(rng, count, groups)
    assert np.array_equal(bench.job(*streams, **settings).received["data"].view("<u4"), expected)
    return expected


@pytest.mark.parametrize("stalls", [0, 0.4, 0.9])
def test_matching_is_exact_at_any_size(stalls):
    bench, rng = Bench(HammingCore, stalls), np.random.default_rng(0)
    sizes = (512, 2), (1, 1), *[(1, 9)] * 5, (2, 30), (3, 30), (7, 30), (333, 5)
    answers = np.concatenate([check_hamming(bench, rng, *size) for size in sizes])
    assert {0, 256, 511} <= set((answers >> 9 & 511).tolist())


@pytest.mark.parametrize("cycles", [4, 50, 90, 115, 128, 135, 200])
def test_the_matcher_recovers_from_a_reset_at_any_step(cycles):
    bench, rng = Bench(HammingCore, 0.2, cycles), np.random.default_rng(cycles)
    streams, settings, _ = hamming_job(rng, 20, 4)
    bench.interrupt(cycles, *streams, **settings)
    check_hamming(bench, rng, 11, 3)
