"""Finding and owning a board; none of this needs pynq."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tiercel.errors import ExecutorError, NoHardwareError
from tiercel.executors.kv260 import board
from tiercel.executors.kv260.cores import CORES
from tiercel.executors.kv260.layout import REGISTER_ADDRESS_BITS

CLAIM = (
    "import pathlib, sys; from tiercel.executors.kv260.board import claim;"
    "claim(pathlib.Path(sys.argv[1]))"
)


@pytest.fixture(autouse=True)
def unopened(monkeypatch, tmp_path):
    monkeypatch.setattr(board, "_boards", {})
    monkeypatch.setattr(board, "COMPATIBLE", tmp_path / "compatible")


def test_the_layout_is_consistent():
    assert len({core.slot for core in CORES}) == len({core.id for core in CORES}) == len(CORES)
    for core in CORES:
        offsets = {core.offset(register.name) for register in core.registers}
        assert len(offsets) == len(core.registers)
        assert all(offset < 1 << REGISTER_ADDRESS_BITS for offset in offsets)
        assert all(register.bits <= 32 for register in core.registers)


@pytest.mark.parametrize("tree", [None, b"nvidia,p3768\0", b"xlnx,zynqmp-zcu102\0xlnx,zynqmp\0"])
def test_another_machine_has_no_board(tree):
    if tree:
        board.COMPATIBLE.write_bytes(tree)
    with pytest.raises(NoHardwareError, match="kv260_sim"):
        board.open_board("kv260")


@pytest.mark.parametrize("tree", [b"xlnx,zynqmp-smk-k26\0", b"xlnx,zynqmp-sk-kv260\0"])
def test_a_board_outside_pynqs_environment_says_how_to_enter_it(tree, monkeypatch):
    board.COMPATIBLE.write_bytes(tree)
    monkeypatch.delenv("XILINX_XRT", raising=False)
    board.find_board()
    with pytest.raises(ExecutorError, match="pynq_venv"):
        board.open_board("kv260")


def test_the_overlay_needs_its_three_files(monkeypatch, tmp_path):
    monkeypatch.setenv("TIERCEL_OVERLAY", str(tmp_path / "mine.bit"))
    for name in ("mine.bit", "mine.hwh", "mine.xclbin"):
        with pytest.raises(ExecutorError, match=f"{name} is missing"):
            board.find_overlay()
        (tmp_path / name).touch()
    assert board.find_overlay() == tmp_path / "mine.bit"


def test_one_process_owns_the_overlay_until_it_ends(tmp_path):
    command = [sys.executable, "-c", CLAIM, tmp_path / "lock"]
    subprocess.run(command, check=True)
    with board.claim(tmp_path / "lock"):
        second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert f"process {os.getpid()} owns the overlay" in second.stderr


def test_the_simulator_says_what_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynq", None)
    cause = "NumPy 1" if np.__version__ >= "2" else "pynq"
    with pytest.raises(ExecutorError, match=f"{cause}.*`hw` extra"):
        board.open_board("kv260_sim")
