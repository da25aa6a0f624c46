"""How a real board is opened, with the simulated device as the one that pynq finds."""

import asyncio
import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiercel
from kv260.adder_core import ADDER
from tiercel.executors import choice
from tiercel.executors.kv260 import board
from tiercel.executors.kv260.cores import CORES, MIXTURE
from tiercel.foreground import mixture
from tiercel.initialization import initializer

CAMERA = tiercel.Camera.pinhole(320, 240, 300)


@pytest.fixture
def bitstream(monkeypatch, tmp_path):
    """Of an overlay that is installed, on a board that is ready for it."""
    pynq = board.import_pynq("")
    from tiercel_hw.device import SimulatedDevice
    from tiercel_hw.emission import core_class
    from tiercel_hw.handoff import to_hwh

    def probe(_):
        asyncio.get_event_loop()  # as the constructor of pynq's XrtDevice does
        return SimulatedDevice(CORES, core_class)

    monkeypatch.setattr(type(pynq.Device), "active_device", property(probe))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("XILINX_XRT", "/usr")
    monkeypatch.setenv("TIERCEL_OVERLAY", str(tmp_path / "dpu.bit"))
    for name, value in (("COMPATIBLE", tmp_path / "tree"), ("LOCK", tmp_path / "lock")):
        monkeypatch.setattr(board, name, value)
    monkeypatch.setattr(board, "_boards", {})
    monkeypatch.setattr(choice, "_passed_over", set())
    for module in (mixture, initializer):
        monkeypatch.setattr(module, "_verify", module._verify.__wrapped__)
    board.COMPATIBLE.write_bytes(b"xlnx,zynqmp-smk-k26\0")
    (tmp_path / "dpu.hwh").write_text(to_hwh(CORES))
    for name in ("dpu.bit", "dpu.xclbin"):
        (tmp_path / name).touch()
    yield tmp_path / "dpu.bit"
    if opened := board.opened_board("kv260"):
        opened._ownership.close()


def what_auto_takes():
    """On a thread that has no event loop of its own."""

    def choose():
        taken = {tiercel.GaussianMixture().executor, tiercel.MapInitializer(CAMERA).executor}
        with contextlib.suppress(RuntimeError):
            asyncio.get_event_loop().close()
        return taken

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(choose).result()


def assert_auto_falls_back(caplog, cause):
    assert what_auto_takes() == {"cpu"}
    assert [cause in each for each in caplog.messages if "without kv260" in each] == [True] * 2


def test_any_thread_can_open_the_board(bitstream):
    assert what_auto_takes() == {"kv260"}
    assert board.open_board("kv260").driver(MIXTURE).cycles > 0
    assert board.LOCK.read_text() == str(os.getpid())


def test_auto_without_root(bitstream, monkeypatch, caplog):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert_auto_falls_back(caplog, "run as root")


def test_auto_without_an_overlay(bitstream, caplog):
    bitstream.unlink()
    assert_auto_falls_back(caplog, "build the overlay")


def test_auto_on_an_overlay_without_our_cores(bitstream, caplog):
    from tiercel_hw.handoff import to_hwh

    bitstream.with_suffix(".hwh").write_text(to_hwh([ADDER]))
    assert_auto_falls_back(caplog, "the overlay has no tiercel_")


def test_auto_on_a_damaged_overlay_leaves_the_board_free(bitstream, caplog):
    bitstream.with_suffix(".hwh").write_text("<")
    assert_auto_falls_back(caplog, "cannot load")
    board.claim(board.LOCK).close()


def test_auto_on_a_board_that_has_an_owner(bitstream, caplog):
    with board.claim(board.LOCK):
        assert_auto_falls_back(caplog, "owns the overlay")
