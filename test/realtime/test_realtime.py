import math
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from tiercel.errors import SettingError
from tiercel.realtime import process
from tiercel.realtime.clock import StageClock
from tiercel.realtime.slot import FrameSlot
from tiercel.realtime.statistics import StageWindow, Summary
from tiercel.realtime.stream import GapCounter, PeriodMeter, RewindDetector


def test_stages_add_up_to_the_total():
    clock = StageClock()
    for stage in ("a", "b", "a"):
        clock.lap(stage)
    assert list(clock.stages_ms) == ["a", "b"]
    assert sum(clock.stages_ms.values()) == pytest.approx(clock.total_ms)


def test_the_slot_keeps_the_newest_and_counts_the_rest():
    slot = FrameSlot()
    for item in range(5):
        slot.put(item)
    slot.close()
    assert (slot.take(), slot.take(), slot.dropped) == (4, None, 4)


@pytest.mark.parametrize("lossless", [False, True])
def test_every_item_is_taken_in_order_or_counted(lossless):
    slot, taken = FrameSlot(lossless=lossless), []
    worker = threading.Thread(target=lambda: taken.extend(iter(slot.take, None)))
    worker.start()
    for item in range(2000):
        slot.put(item)
    slot.close()
    worker.join()
    assert taken == sorted(set(taken))
    assert (len(taken) + slot.dropped, taken[-1]) == (2000, 1999)
    assert not (lossless and slot.dropped)


def test_summaries_match_numpy_over_the_window():
    rng = np.random.default_rng(0)
    for count in (1, 2, 99, 100, 101, 777):
        values, window = rng.exponential(3, count), StageWindow(200)
        for value in values:
            window.add({"work": value})
        kept = values[-200:]
        median, p99 = np.percentile(kept, (50, 99), method="inverted_cdf")
        expected = Summary(kept.mean(), kept.std(), kept.min(), median, p99, kept.max())
        assert window.summaries()["work"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "intervals", [[40] * 40, [1, 79] * 20, [40] * 20 + [5000] + [40] * 20, [10] * 50 + [40] * 30]
)
def test_the_period_survives_pairs_pauses_and_a_change_of_rate(intervals):
    meter = PeriodMeter()
    assert math.isnan(meter.period_ms)
    for arrival in np.cumsum(intervals):
        meter.add(arrival / 1e3)
    assert meter.period_ms == pytest.approx(40)


@pytest.mark.parametrize(
    ("stamps", "rewinds"),
    [
        ([5, 6, 7, 8, 9] * 3, [6, 11]),
        ([5, 6, 7, 2, 8, 9, 3, 10], []),
        ([5, 6, 900, 7, 8, 9], []),
        ([0, 0, 0, 7, 8, 0, 0, 9], []),
        ([4, 4, 4, 4], []),
    ],
    ids=["loops", "late frames", "a future stamp", "no stamps", "one stamp"],
)
def test_only_a_real_rewind_counts_and_only_once(stamps, rewinds):
    detector = RewindDetector()
    assert [at for at, stamp in enumerate(stamps) if detector.rewound(stamp)] == rewinds


def test_gaps_are_counted_for_each_publisher():
    gaps = GapCounter()
    arrivals = [("a", 7), ("b", 90), ("a", 8), ("b", 94), ("a", 10), ("a", 1)]
    assert [gaps.missing_before(*each) for each in arrivals] == [0, 0, 0, 3, 1, 0]


def test_core_lists():
    assert process.parse_cores("0, 2 - 4;7") == {0, 2, 3, 4, 7}
    assert process.parse_cores("") == set()
    for text in ("a", "3-1", "-1", "0-99999999"):
        with pytest.raises(SettingError, match="cpu_cores"):
            process.parse_cores(text)


def run_unprivileged(call):
    code = f"""
import os, resource
from tiercel.realtime.process import *
for limit in (resource.RLIMIT_RTPRIO, resource.RLIMIT_MEMLOCK):
    resource.setrlimit(limit, (0, 0))
if os.geteuid() == 0:
    os.setuid(65534)
try:
    {call}
except NotPermittedError as error:
    print(error)
"""
    return subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("use_fifo_priority(40)", "rtprio limit of at least 40"),
        ("lock_memory()", "memlock"),
        ("pin_to_cores({4000})", "cannot pin to cores [4000]"),
    ],
)
def test_a_refusal_says_how_to_allow_it(call, advice):
    assert advice in run_unprivileged(call)


def test_the_users_allocator_settings_win(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "1000")
    assert not process.tune_allocator()


def test_a_tuned_allocator_reuses_frame_memory():
    code = """
import resource, sys
from tiercel.realtime.process import tune_allocator
if sys.argv[1] == "tuned":
    tune_allocator()
def faults():
    frames = [b"x" * 6_000_000 for _ in range(4)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
print(-[faults() for _ in range(3)][-1] + [faults() for _ in range(10)][-1])
"""
    plain = {name: value for name, value in os.environ.items() if "MALLOC" not in name}
    stock, tuned = (
        int(subprocess.check_output([sys.executable, "-c", code, mode], env=plain))
        for mode in ("stock", "tuned")
    )
    assert tuned * 10 < stock
