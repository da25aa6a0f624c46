"""`tiercel doctor`: what this machine can run, and how to mend the rest."""

import importlib.util
import platform
import subprocess
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from tiercel.errors import ExecutorError, TiercelError


def doctor(
    simulate: Annotated[
        bool, typer.Option(help="Run the KV260's self-test in the simulator; minutes at first.")
    ] = False,
) -> None:
    """Check what this machine can run. Fails only if the library itself cannot."""
    from tiercel.cli import console
    from tiercel.evaluation.table import Table
    from tiercel.ros.dds_profile import describe_buffers

    checks: dict[str, Callable[[], str]] = {
        "library": _library,
        "cuda": _cuda,
        "cuda SiamRPN++": _cuda_siamrpn,
        "cuda detector": _cuda_detector,
        "kv260": lambda: _self_test("kv260"),
        "kv260_sim": lambda: _self_test("kv260_sim") if simulate else _simulator(),
        "power sensor": _power,
        "executors": _executors,
        "ROS 2": _ros,
        "ros2 launch": _launch,
        "DDS profile": _profile,
        "large frames": describe_buffers,
        "FIFO priority": lambda: _permitted("use_fifo_priority(1)"),
        "memory locking": lambda: _permitted("lock_memory()"),
    }
    table = Table(f"Tiercel under {sys.executable}", ("check", "result", "detail"))
    for name, check in checks.items():
        try:
            table.rows.append((name, "ok", check()))
        except ImportError as error:
            table.rows.append((name, "no", f"{error}: install Tiercel's Python dependencies"))
        except TiercelError as error:
            table.rows.append((name, "no", str(error)))
    console.show(table)
    raise typer.Exit(table.rows[0][1] != "ok")


def _library() -> str:
    import numpy as np

    from tiercel.executors.machine import describe_machine
    from tiercel.foreground.mixture import GaussianMixture

    model, frame = GaussianMixture(executor="cpu"), np.full((8, 8, 3), 100, np.uint8)
    model.apply(frame)
    frame[0] = 250
    if not np.array_equal(model.apply(frame, 0.0) == 255, frame[..., 0] == 250):
        raise ExecutorError("the compiled kernel gives a wrong mask on this processor")
    return "; ".join(describe_machine().values())


def _cuda() -> str:
    from tiercel.executors.cuda_device import open_cuda
    from tiercel.foreground.mixture import GaussianMixture

    description = open_cuda()
    GaussianMixture(executor="cuda")  # runs kernels, and checks them against the CPU
    return f"{description}; a kernel's results agree with the CPU's"


def _cuda_siamrpn() -> str:
    from tiercel.tracking.siamrpn import SiamRpnTracker

    SiamRpnTracker(executor="cuda")
    return "the bundled network's results agree with the CPU's"


def _cuda_detector() -> str:
    from tiercel.detection.cuda import open_provider

    return open_provider()


def _self_test(executor: str) -> str:
    from tiercel.executors.kv260.board import open_board

    board = open_board(executor)
    from tiercel.evaluation.kv260_trials import self_test

    return self_test(board)


def _simulator() -> str:
    from tiercel.executors.kv260.board import open_board

    open_board("kv260_sim")
    return "pynq, Amaranth and Verilator are there; --simulate checks each core"


def _power() -> str:
    from tiercel.realtime.power import EnergyMeter, find_power_sensor

    if not (sensor := find_power_sensor()) or not (used := EnergyMeter(sensor).lap(0)):
        raise TiercelError("no INA260 answers, as a KV260's would, so there is no energy figure")
    return f"{used.watts:.2f} W, from {sensor}"


def _executors() -> str:
    from tiercel.foreground.mixture import GaussianMixture

    return f"foreground's auto is {GaussianMixture().executor}"


def _ros() -> str:
    from tiercel.ros.environment import describe_ros

    return describe_ros()


def _launch() -> str:
    if importlib.util.find_spec("launch_ros") is None:
        raise TiercelError("it comes with a ROS 2 distribution; `tiercel run CONFIG` does the same")
    return "launch_ros is installed"


def _profile() -> str:
    from tiercel.ros.dds_profile import describe_profile
    from tiercel.ros.environment import require_ros

    require_ros()
    return describe_profile()


def _permitted(call: str) -> str:
    """Try it in a process of its own, which it may slow down or pin in memory."""
    if platform.system() != "Linux":
        raise TiercelError("it needs Linux")
    code = f"from tiercel.realtime.process import *; {call}"
    trial = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    if trial.returncode:
        raise TiercelError(trial.stderr.strip().rpartition("NotPermittedError: ")[2])
    return "permitted"
