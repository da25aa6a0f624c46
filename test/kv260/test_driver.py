"""The driver, through pynq's own Overlay, MMIO, DMA and buffers, on a simulated core."""

import dataclasses
import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kv260.adder_core import ADDER, adder_board
from tiercel.errors import DeviceError, ExecutorError
from tiercel.executors.kv260.cores import CROP
from tiercel.executors.kv260.driver import Driver
from tiercel.executors.kv260.figures import BoardFigures

SIZE = 1600


class Sum:
    """The buffers of one job, and what it must give."""

    def __init__(self, board, seed=0, cached=True):
        self.driver, self.constant = board.driver(ADDER), seed
        self.left, self.right, self.out = (board.allocate(SIZE, np.uint8, cached) for _ in range(3))
        self.random = np.random.default_rng(seed)

    def start(self):
        left, right = self.random.integers(0, 256, (2, SIZE), np.uint8)
        self.left[:], self.right[:] = left, right
        self.expected = left + right + np.uint8(self.constant)
        send = {"left": self.left, "right": self.right}
        self.job = self.driver.start(send, {"left": self.out}, constant=self.constant)
        return self

    def check(self):
        assert self.job.wait() == {"beats": SIZE // 16}
        np.testing.assert_array_equal(self.out, self.expected)


@pytest.fixture
def board():
    return adder_board()


def slot(board):
    return board.overlay.device.slot(ADDER.address)


FAULTS = {
    "stalled in receiving left and sending left": ("right", 0, lambda at, size: (at, size // 2)),
    "DMA error in sending right": ("right", 0, lambda at, size: (1 << 39, size)),
    "DMA error in receiving left": ("left", 1, lambda at, size: (at, size // 2)),  # no TLAST
}


def inject(board, fault, times):
    """Spoil so many transfers of one DMA."""
    dma, side, spoil = FAULTS[fault]
    side = slot(board).dmas[("left", "right").index(dma)].sides[side]
    begin, count = side.begin, itertools.count()
    side.begin = lambda *span: begin(*(spoil(*span) if next(count) < times else span))


@pytest.mark.parametrize("cached", [True, False])
def test_jobs_are_right_and_take_the_same_cycles(board, cached):
    work = Sum(board, 5, cached)
    assert type(board.overlay.adder_left_dma).__module__ == "pynq.lib.dma"
    assert not work.out.any()
    for _ in range(3):
        work.start().check()
        assert work.job.cycles == SIZE // 16 + 2
    assert board.cycles == 3 * work.job.cycles


@pytest.mark.parametrize("step", ["flush", "invalidate"])
def test_the_simulator_shows_a_missed_cache_step(board, monkeypatch, step):
    work = Sum(board)
    monkeypatch.setattr(board.overlay.device, step, lambda *_: None)
    with pytest.raises(AssertionError, match="not equal"):
        work.start().check()


def test_parts_of_buffers_travel_alone(board):
    data, out = board.allocate((4, 16), np.uint8), board.allocate((4, 16), np.uint8)
    data[:] = np.arange(4)[:, None]
    board.driver(ADDER).run({"left": data[1:2], "right": data[3:]}, {"left": out[2:3]}, constant=1)
    out.invalidate()
    assert out[:, 0].tolist() == [0, 0, 5, 0]


def test_a_job_runs_while_the_next_is_prepared(board):
    first, second = Sum(board, 1), Sum(board, 2)
    first.start()
    assert first.job.cycles == 0
    second.start()
    assert first.job.cycles > 0 == second.job.cycles
    second.check()
    first.check()


def test_threads_share_a_core(board):
    def work(seed):
        mine = Sum(board, seed)
        for _ in range(30):
            mine.start().check()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert board.cycles == 120 * (SIZE // 16 + 2)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_costs_a_reset_and_a_warning(board, caplog, fault):
    work = Sum(board, 3)
    work.start().check()
    inject(board, fault, times=1)
    work.start().check()
    assert fault in caplog.text


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_an_error_of_that_job_alone(board, fault):
    failing, later = Sum(board, 3), Sum(board, 4)
    inject(board, fault, times=2)
    failing.start()
    later.start().check()
    with pytest.raises(DeviceError, match=fault):
        failing.job.wait()


def test_a_short_answer_is_an_error(board):
    data, out = board.allocate(32, np.uint8), board.allocate(48, np.uint8)
    with pytest.raises(DeviceError, match="after 32 of 48 bytes"):
        board.driver(ADDER).run({"left": data, "right": data}, {"left": out}, constant=0)


def test_a_job_that_overwrites_its_input_is_not_repeated(board):
    data = board.allocate(SIZE, np.uint8, cached=False)
    inject(board, next(iter(FAULTS)), times=1)
    with pytest.raises(DeviceError, match="stalled"):
        board.driver(ADDER).run({"left": data, "right": data}, {"left": data}, constant=1)
    assert data.max() == 1


@pytest.mark.parametrize("stuck", [4, 1], ids=["resetting", "halted"])
def test_a_dead_dma_never_hangs_the_driver(board, monkeypatch, stuck):
    work = Sum(board)
    work.start()
    with monkeypatch.context() as patch:
        patch.setattr(slot(board).dmas[1], "read", lambda _: stuck)
        for attempt in (work.job.wait, work.start):
            with pytest.raises(DeviceError, match="does not recover"):
                attempt()
    work.start().check()


def test_a_thread_that_was_held_up_does_not_blame_the_core(board):
    work = Sum(board)
    work.driver = Driver(board.overlay, ADDER, itertools.count(step=60).__next__)
    work.start().check()


@pytest.mark.parametrize("part", [np.s_[::2], np.s_[:0], np.s_[:24], np.s_[8:24]])
def test_a_buffer_that_pynq_would_misread_is_refused(board, part):
    work = Sum(board)
    with pytest.raises(ValueError, match="contiguous, aligned"):
        work.driver.start({"left": work.left[part]}, {"left": work.out}, constant=0)
    work.start().check()


@pytest.mark.parametrize("settings", [{}, {"constant": 256}, {"constant": -1}, {"beats": 0}])
def test_wrong_settings_are_refused(board, settings):
    work = Sum(board)
    with pytest.raises(ValueError, match="constant"):
        work.driver.start({"left": work.left}, {"left": work.out}, **settings)


def test_another_overlay_is_refused(board):
    with pytest.raises(ExecutorError, match=r"version 3, not 0x61646465 and 4"):
        board.driver(dataclasses.replace(ADDER, version=4))
    with pytest.raises(ExecutorError, match="has no tiercel_crop"):
        board.driver(CROP)


def test_simulated_memory_is_freed_with_its_buffer(board):
    memory = weakref.ref(board.allocate(SIZE, np.uint8).bo)
    gc.collect()
    assert memory() is None


def test_the_simulator_reports_cycles_and_never_power(board, monkeypatch, tmp_path):
    (tmp_path / "hwmon0").mkdir()
    (tmp_path / "hwmon0/name").write_text("ina260\n")
    (tmp_path / "hwmon0/power1_input").write_text("5000000\n")
    monkeypatch.setattr("tiercel.executors.kv260.board._boards", {"kv260_sim": board})
    work = Sum(board)
    work.start().check()
    figures = BoardFigures("kv260_sim", tmp_path)
    for _ in range(4):
        work.start().check()
    assert figures.lap(2) == {"core_cycles_per_frame": 2 * work.job.cycles}
    assert figures.lap(0) == {}
