import contextlib
import os

import pytest

from tiercel.errors import ExecutorError
from tiercel.ros.main import ros_context

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # as Humble always does


@pytest.fixture(scope="session")
def ros():
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(ros_context())
        except ExecutorError as error:
            pytest.skip(str(error))
        yield


@pytest.fixture
def rig(ros, tmp_path):
    from ros.rig import Rig
    from tiercel.ros.probe import open_probe

    log = tmp_path / "nodes.log"
    with log.open("w") as file, open_probe("test", file) as probe:
        yield Rig(probe, log)
    print(log.read_text())
    assert "Traceback" not in log.read_text()
