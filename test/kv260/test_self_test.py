"""`tiercel doctor`'s self-test and `tiercel bench kv260`, as a board would run them."""

import ctypes

import pytest
from typer.testing import CliRunner

from tiercel.cli.app import app
from tiercel.errors import DeviceError
from tiercel.evaluation import kv260_trials
from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.cores import CORES

BOARDS = ["kv260_sim", pytest.param("kv260", marks=pytest.mark.board)]


def output_of(*arguments):
    result = CliRunner(env={"COLUMNS": "500"}).invoke(app, arguments)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_doctor_checks_each_core():
    report = output_of("doctor", "--simulate")
    assert "kv260_sim ok" in report
    assert all(f"{core.name} is right" in report for core in CORES)


def test_bench_counts_the_cycles_of_each_core(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = output_of("bench", "kv260")
    assert all(f"{trial.core.name} {trial.job}" in report for trial in kv260_trials.TRIALS)


@pytest.mark.parametrize("executor", BOARDS)
def test_one_wrong_byte_from_each_core_is_seen(executor, monkeypatch):
    board = open_board(executor)
    invalidate = board.overlay.device.invalidate

    def spoil(block, offset, pointer, size):
        invalidate(block, offset, pointer, size)
        ctypes.c_uint8.from_address(pointer + 1).value ^= 0x55

    monkeypatch.setattr(board.overlay.device, "invalidate", spoil)
    with pytest.raises(DeviceError) as error:
        kv260_trials.self_test(board)
    assert all(f"{core.name} FAILS" in str(error.value) for core in CORES)
