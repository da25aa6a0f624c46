import os
from pathlib import Path

import pytest

from tiercel.ros.environment import keep_on_localhost

# Set before ROS is imported. A domain of its own keeps parallel test runs apart.
keep_on_localhost()
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 60)

MAY_SKIP_IN_CI = {"upstream_launch"}


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TIERCEL_DATA"):
        pytest.skip("set TIERCEL_DATA to the folder of real sequences and bags")
    return Path(os.environ["TIERCEL_DATA"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    excused = MAY_SKIP_IN_CI & {marker.name for marker in item.iter_markers()}
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
        report.longrepr = f"may not skip in CI: {report.longrepr}"
    return report
