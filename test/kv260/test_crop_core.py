"""The crop core's Verilog against integers in NumPy."""

from typing import NamedTuple

import numpy as np
import pytest

from kv260.halting_bench import HaltingBench
from tiercel_hw.bench import Bench
from tiercel_hw.crop import CropCore

ONE = 1 << 38


class Patch(NamedTuple):
    first: tuple
    across: tuple
    down: tuple
    frame: tuple
    quads: np.ndarray  # rows, columns, corners, bytes
    border: tuple = (0, 0, 0)
    padded: bool = True

    def beats(self):
        sizes = np.array(self.frame, "<u4"), np.array(self.quads.shape[1::-1], "<u2")
        header = np.array(self[:3], "<i8"), *sizes, np.array([*self.border, self.padded], "u1")
        return np.concatenate([each.ravel().view(np.uint8) for each in (*header, self.quads)])

    def reference(self):
        row, column = np.indices(self.quads.shape[:2])[..., None]
        places = self.first + column * self.across + row * self.down
        sums = 0
        for corner, offset in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)]):
            index, share = places // ONE + offset, places % ONE >> 28
            inside = ((index >= 0) & (index < self.frame)).all(2, keepdims=True)
            colour = np.where(inside | (not self.padded), self.quads[:, :, corner, :3], self.border)
            sums += np.where(offset, share, 1024 - share).prod(2, keepdims=True) * colour
        return np.pad((sums + (1 << 19)) >> 20, [(0, 0), (0, 0), (0, 1)]).ravel()


def random_patch(rng):
    shape = *rng.choice([1, 2, 3, 5, 17, 30], 2), 4, 4
    quads = rng.integers(0, 256, shape, np.uint8)
    if rng.random() < 0.4:
        quads = (quads > 127) * np.uint8(255)
    reach = int(rng.choice([2, 20, 1 << 19]))
    grain = rng.choice([1, ONE // 2])  # halves make ties, and land on the frame's very edge
    steps = rng.integers(-reach * ONE // 2, reach * ONE // 2, (3, 2)) // grain * grain
    frame, border = rng.integers(1, 4 * reach, 2), rng.choice([0, 77, 255], 3)
    return Patch(*steps, frame, quads, border, rng.random() < 0.8)


def job(patches):
    size = sum(patch.quads[:, :, 0].size for patch in patches)
    return {"data": np.concatenate([patch.beats() for patch in patches])}, {"data": size}


def assert_exact(bench, patches):
    outcome = bench.job(*job(patches))
    wanted = np.concatenate([patch.reference() for patch in patches])
    np.testing.assert_array_equal(outcome.received["data"], wanted)
    return outcome


@pytest.mark.parametrize("stalls", [0, 0.3, 0.9])
def test_any_patches_under_stalls(stalls):
    rng, bench = np.random.default_rng(1), Bench(CropCore, stalls, seed=1)
    for _ in range(60):
        assert_exact(bench, [random_patch(rng) for _ in range(rng.integers(1, 6))])


def test_a_receiver_that_stops_loses_nothing():
    rng = np.random.default_rng(5)
    assert_exact(HaltingBench(CropCore), [random_patch(rng) for _ in range(20)])


def test_a_reset_in_any_cycle_leaves_nothing_behind():
    rng, bench = np.random.default_rng(2), Bench(CropCore, 0.2, seed=2)
    for cycle in range(1, 90):
        bench.interrupt(cycle, *job([random_patch(rng) for _ in range(20)]))
        assert_exact(bench, [random_patch(rng)])


@pytest.mark.parametrize("side", [28, 255])
def test_the_time_depends_on_the_size_alone_and_the_stream_stays_busy(side):
    quads = np.random.default_rng(3).integers(0, 256, (side, side, 4, 4), np.uint8)
    bench, cycles = Bench(CropCore), set()
    for place, spacing in (100, 1), (-20, 0.3), (-9000, 1), (-3000, 40):
        gap = int(spacing * ONE)
        patch = Patch((place * ONE,) * 2, (gap, 0), (0, gap), (640, 480), quads, (9, 8, 7))
        outcome = assert_exact(bench, [patch])
        assert outcome.busiest >= 0.9
        cycles.add(outcome.cycles)
    assert len(cycles) == 1
