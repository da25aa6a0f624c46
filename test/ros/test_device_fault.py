"""A real node in Numba's simulator, whose kernel is made to read past its frame."""

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import TransitionEvent

from ros.rig import scene
from tiercel.ros.messages import image_message

pytestmark = pytest.mark.cuda

SABOTAGE = """
import pathlib
from tiercel.foreground.cuda import CudaMixture

def queue_update(self, frame, constants, sound=CudaMixture.queue_update):
    broken = pathlib.Path(__file__).with_name("broken").exists()
    sound(self, frame[:5] if broken else frame, constants)

CudaMixture.queue_update = queue_update
"""


def test_a_fault_takes_the_node_through_its_error_state_and_a_manager_can_restart_it(
    rig, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    frame = scene(size=(16, 16))
    child = rig.foreground(executor="cuda", warm_up_width=16, warm_up_height=16)
    events = rig.listen(TransitionEvent, "foreground/transition_event")
    camera = rig.camera()
    assert rig.ask(camera, frame).executor == "cuda_sim"

    (tmp_path / "broken").touch()
    camera.publish(image_message(frame, rig.header()))
    rig.until(lambda: events and events[-1].goal_state.label == "unconfigured")
    assert events[-1].start_state.label == "errorprocessing"
    status, _ = rig.diagnostics()
    assert status.level == DiagnosticStatus.ERROR
    assert "the GPU failed during foreground segmentation (IndexError" in status.message
    assert status.message in rig.log
    assert (child.poll(), len(rig.heard["mask"])) == (None, 1)

    (tmp_path / "broken").unlink()
    assert rig.transition("configure")
    assert rig.transition("activate")
    assert rig.ask(rig.camera(), frame).answered == 1
