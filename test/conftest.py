import os
import sys
from pathlib import Path

import pytest

from tiercel.errors import ExecutorError
from tiercel.executors.cuda_device import has_extra, simulating
from tiercel.executors.cuda_driver import find_gpu
from tiercel.executors.kv260.board import on_a_board
from tiercel.ros.environment import keep_on_localhost

# Set before ROS is imported. A domain of its own keeps parallel test runs apart.
keep_on_localhost()
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 60)

if simulating():  # its scheduler spins, and holds up each barrier for a whole time slice
    sys.setswitchinterval(1e-4)

MAY_SKIP_IN_CI = {"board", "gpu", "upstream_launch"}


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TIERCEL_DATA"):
        pytest.skip("set TIERCEL_DATA to the folder of real sequences and bags")
    return Path(os.environ["TIERCEL_DATA"])


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda", marks=pytest.mark.cuda),
        pytest.param("kv260_sim", marks=pytest.mark.kv260),
        pytest.param("kv260", marks=[pytest.mark.kv260, pytest.mark.board]),
    ]
)
def executor(request):
    """The value of the setting, for each executor in turn."""
    return request.param


def _has_gpu():
    try:
        find_gpu()
    except ExecutorError:
        return False
    return not simulating()


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).with_name("kv260")):
        item.add_marker("kv260")


def pytest_runtest_setup(item):
    if item.get_closest_marker("board") and not on_a_board():
        pytest.skip("needs a KV260")
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("cuda") and not (simulating() or _has_gpu()):
        pytest.skip("needs a GPU, or NUMBA_ENABLE_CUDASIM=1")
    if item.get_closest_marker("ptx") and (simulating() or not has_extra()):
        pytest.skip("needs numba-cuda, without its simulator")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    excused = MAY_SKIP_IN_CI & {marker.name for marker in item.iter_markers()}
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
        report.longrepr = f"may not skip in CI: {report.longrepr}"
    return report
