"""What a node needs, and does not need, in order to start."""

import os
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy")

from std_msgs.msg import Header

from ros.rig import scene
from tiercel.pipeline.node_settings import NODE_SETTINGS
from tiercel.ros.messages import decode_image, image_message


def test_a_read_only_home_directory_works(rig):
    others = ("ROS_HOME", "ROS_LOG_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in others}
    rig.foreground(environment=environment | {"HOME": "/proc"})  # not even root can write there
    timing = rig.ask(rig.camera(), scene())
    assert timing.answered == 1
    assert "background" not in [each.name for each in timing.stages]  # nobody asked for it


def test_no_node_imports_cv_bridge_or_torch():
    modules = ", ".join(f"tiercel.ros.{kind}_node" for kind in NODE_SETTINGS)
    code = f"import sys, {modules}; print(sorted({{'cv_bridge', 'torch'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("module", ["rclpy", "numba"])
def test_a_missing_dependency_is_named_with_the_interpreter(module):
    code = (
        f"import sys; sys.modules[{module!r}] = None; from tiercel.ros.main import run_node;"
        "sys.exit(run_node('foreground', []))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, sys.executable in line, module in line) == (1, True, True)


def test_python_looks_at_no_pixel_of_a_message():
    def calls(side):
        events, frame = [], np.zeros((side, side, 3), np.uint8)
        sys.setprofile(lambda *event: events.append(event))
        try:
            message = image_message(frame, Header())
            view = decode_image(message)
        finally:
            sys.setprofile(None)
        assert np.shares_memory(view, np.frombuffer(message.data, np.uint8))
        return len(events)

    assert calls(200) < calls(2) + 1000  # of 40,000 pixels; a finaliser may run meanwhile
