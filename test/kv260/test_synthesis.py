"""yosys's estimate of each core: shallow enough for 300 MHz, and small enough beside the DPU."""

import functools

import pytest
from amaranth import Signal

from kv260.adder_core import AdderCore
from tiercel.executors.kv260.cores import CORES
from tiercel_hw.emission import core_class
from tiercel_hw.synthesis import MAX_DEPTH, synthesise

# The KV260's resources, and what the DPU and its platform took in the paper.
RESOURCES = {"luts": (117_120, 67_191), "dsps": (1248, 710), "block_rams": (144, 91)}


class DeepCore(AdderCore):
    """Two multipliers with no register between them."""

    def build(self, m):
        source, sink, square = self.inputs["left"], self.outputs["left"], Signal(16)
        m.d.comb += square.eq(source.payload.data[:16] * source.payload.data[16:32])
        m.d.sync += self.registers["beats"].eq(square * source.payload.data[32:48])
        m.d.comb += source.ready.eq(sink.ready)


@functools.cache
def estimate(layout):
    return synthesise(core_class(layout))


@pytest.mark.parametrize("layout", CORES, ids=lambda layout: layout.name)
def test_logic_depth(layout):
    assert 1 < estimate(layout).depth <= MAX_DEPTH, estimate(layout)


@pytest.mark.parametrize("kind", RESOURCES)
def test_all_cores_fit_in_70_percent_of_what_the_dpu_leaves(kind):
    total, taken = RESOURCES[kind]
    assert 0 < sum(getattr(estimate(layout), kind) for layout in CORES) <= 0.7 * (total - taken)


def test_a_missing_register_is_found():
    found = synthesise(DeepCore)
    assert (found.dsps, found.deepest) == (2, "beats")
    assert found.depth > MAX_DEPTH
