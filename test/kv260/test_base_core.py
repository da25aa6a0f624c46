"""What every core inherits, and that the bench sees the faults it is there to see."""

import numpy as np
import pytest

from kv260.adder_core import ADDER, AdderCore
from tiercel.errors import DeviceError
from tiercel.executors.kv260.layout import BUSY, START, Common
from tiercel_hw.bench import Bench

LEFT, RIGHT = np.random.default_rng(0).integers(0, 256, (2, 4001), np.uint8)
JOB = {"left": LEFT, "right": RIGHT}, {"left": LEFT.size}


class FickleCore(AdderCore):
    """Its output changes while it waits to be taken."""

    def elaborate(self, platform):
        m = super().elaborate(platform)
        m.d.comb += self._masters["left"]["tdata"].eq(self._masters["left"]["tready"])
        return m


@pytest.mark.parametrize("stalls", [0, 0.3, 0.9])
def test_streams_lose_nothing_and_a_reset_leaves_nothing_behind(stalls):
    bench = Bench(AdderCore, stalls, seed=1)
    for cycles in (1, 37, 100):
        bench.interrupt(cycles, *JOB, constant=200)
        outcome = bench.job(*JOB, constant=7)
        np.testing.assert_array_equal(outcome.received["left"], LEFT + RIGHT + np.uint8(7))
        assert outcome.results == {"beats": 251}
        assert outcome.busiest == 251 / outcome.cycles
        assert outcome.cycles > 251 / (1 - stalls)
        assert stalls or outcome.cycles == 253


def test_registers():
    bench, constant = Bench(AdderCore), ADDER.offset("constant")
    for offset in (Common.ID, Common.VERSION, constant, ADDER.offset("beats"), 0xFC):
        bench.write(offset, 0x1234)
    assert bench.read(Common.ID).to_bytes(4, "big") == b"adde"
    assert [bench.read(at) for at in (Common.VERSION, constant, constant + 4, 0xFC)] == [
        3,
        52,
        0,
        0,
    ]
    bench.write(Common.CONTROL, START)
    assert bench.read(Common.STATUS) == BUSY
    bench.pull_reset()
    assert [bench.read(at) for at in (Common.STATUS, Common.CYCLES, constant)] == [0, 0, 0]


def test_a_core_takes_nothing_before_its_start():
    bench = Bench(AdderCore)
    bench.inputs["left"].begin(LEFT)
    assert not bench.run(50)
    assert bench.inputs["left"].moved == 0


@pytest.mark.parametrize(
    ("core", "send", "size", "fault"),
    [
        (AdderCore, {"left": LEFT}, LEFT.size, "stalled"),
        (AdderCore, JOB[0], LEFT.size - 16, "no TLAST"),
        (AdderCore, JOB[0], LEFT.size + 16, "left out 251 of 252"),
        (FickleCore, JOB[0], LEFT.size, "changed a beat"),
    ],
)
def test_the_bench_names_a_fault(core, send, size, fault):
    with pytest.raises(DeviceError, match=fault):
        Bench(core, stalls=0.3).job(send, {"left": size}, constant=0)
