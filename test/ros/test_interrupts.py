"""Ctrl-C in every state: no traceback, no hang, no process or shared memory left behind."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

pytest.importorskip("rclpy")

from ament_index_python import get_package_prefix
from tiercel_perception.msg import Timing

from ros.rig import MANY_BOXES, PATIENCE, scene
from tiercel.evaluation.clips import write_video
from tiercel.pipeline.graph import GraphNode
from tiercel.pipeline.hosting import host_arguments
from tiercel.ros.messages import image_message

# A process maps the segments of others too, but it locks only its own. Ports are shared.
OWN_FILE = re.compile(r"/dev/shm/(fast(dds|rtps)_[0-9a-f]{16}_el|tiercel_dds_\w+)")
TIERCEL = [sys.executable, "-m", "tiercel"]
WAYS = ["node", "perception", "run"]


class Job:
    """A command in a terminal's foreground, and what its processes hold."""

    def __init__(self, command, folder, variables):
        self._log = folder / "job.log"
        self._family, self.files = set(), set()
        with self._log.open("w") as file:
            self.leader = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | variables,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self._family.add(psutil.Process(self.leader.pid))

    @property
    def log(self):
        """With that of the demo's nodes."""
        paths = self._log, *self._log.parent.glob("*/nodes.log")
        return "".join(path.read_text() for path in paths)

    def until(self, condition):
        limit = time.monotonic() + 2 * PATIENCE
        while not condition():
            assert time.monotonic() < limit, self.log
            time.sleep(0.005)

    def alive(self):
        """Also takes note of their children and files."""
        alive = []
        for process in list(self._family):
            with contextlib.suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
                    self._family.update(process.children())
                    paths = (each.path for each in process.open_files())
                    self.files.update(filter(OWN_FILE.fullmatch, paths))
        return alive

    def press_ctrl_c(self):
        self.alive()
        os.killpg(self.leader.pid, signal.SIGINT)

    def end(self):
        """The exit status, once nothing is left."""
        self.until(lambda: self.leader.pid not in [each.pid for each in self.alive()])
        assert self.alive() == []
        assert "Traceback" not in self.log, self.log
        paths = {Path(name) for each in self.files for name in (each, each.removesuffix("_el"))}
        assert [each for each in paths if each.exists()] == []
        return self.leader.wait()

    def close(self):
        for process in self.alive():
            process.kill()
        self.leader.wait()


@pytest.fixture
def start(rig, tmp_path):
    """Starts a tracker in one of the ways, beside a foreground node where there can be several."""

    def command(way, parameters):
        namespace = rig.probe.namespace
        nodes = [
            GraphNode(kind, kind, namespace, parameters | own)
            for kind, own in {"tracker": {"initial_boxes": MANY_BOXES}, "foreground": {}}.items()
        ]
        programs = Path(get_package_prefix("tiercel_perception"), "lib", "tiercel_perception")
        if way == "node":
            own = "-r", f"__ns:=/{namespace}", "--params-file", nodes[0].write_parameters(tmp_path)
            return [programs / "tracker", "--ros-args", *own]
        if way == "perception":
            return [programs / "perception", *host_arguments(nodes, tmp_path)]
        if way == "run":
            sections = {each.full_name: {"ros__parameters": each.parameters} for each in nodes}
            (tmp_path / "graph.yaml").write_text(yaml.safe_dump(sections))
            return [*TIERCEL, "run", "graph.yaml"]
        return [*TIERCEL, "demo", *parameters.get("input", ())]

    with contextlib.ExitStack() as stack:
        yield lambda way, variables=None, **parameters: stack.enter_context(
            contextlib.closing(Job(command(way, parameters), tmp_path, variables or {}))
        )


@pytest.fixture
def video(tmp_path):
    write_video([scene(at % 100) for at in range(600)], tmp_path / "long.mp4", 5)
    return ["long.mp4"]


@pytest.mark.parametrize(
    ("way", "module"),
    [(way, "tiercel.settings") for way in (*WAYS, "demo")]
    + [pytest.param(way, "cv2", marks=pytest.mark.slow) for way in (*WAYS, "demo")]
    + [pytest.param("demo", "rclpy.context", marks=pytest.mark.slow)],
)
def test_while_importing(start, way, module):
    job = start(way, {"PYTHONPROFILEIMPORTTIME": "1"})
    job.until(lambda: f" {module}\n" in job.log)
    job.press_ctrl_c()
    assert job.end() in (0, 130, -signal.SIGINT)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_while_compiling(start, way, tmp_path):
    cache = tmp_path / "cache"
    job = start(way, {"NUMBA_CACHE_DIR": str(cache)})
    job.until(lambda: any(cache.rglob("*.nbc")))
    job.press_ctrl_c()
    compiled = len(list(cache.rglob("*.nbc")))
    assert job.end() == 0
    assert job.files
    assert len(list(cache.rglob("*.nbc"))) <= compiled + 3  # those that were nearly done


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("state", ["unconfigured", "inactive", "active"])
def test_in_each_lifecycle_state(start, rig, way, state):
    job = start(way, autostart=False)
    for label in {"inactive": ["configure"], "active": ["configure", "activate"]}.get(state, []):
        assert rig.transition(label, "tracker")
    assert rig.state("tracker") == state
    job.press_ctrl_c()
    assert job.end() == 0
    assert job.files


@pytest.mark.parametrize(
    ("way", "lossless"),
    [
        pytest.param(way, lossless, marks=[] if way == "perception" else pytest.mark.slow)
        for way in WAYS
        for lossless in (False, True)
    ],
)
def test_while_busy_or_with_a_backlog(start, rig, way, lossless):
    job = start(way, lossless=lossless)
    timings = rig.listen(Timing, "tracker/timing")
    job.until(lambda: "tracker]: active" in job.log)
    camera, frame = rig.camera(1000), scene()

    def flooded():
        for _ in range(20):
            camera.publish(image_message(frame, rig.header()))
        return len(timings) > 5

    rig.until(flooded)
    job.press_ctrl_c()
    job.press_ctrl_c()  # people do
    assert job.end() == 0
    assert job.files


@pytest.mark.slow
@pytest.mark.parametrize("state", ["rendering", "compiling", "playing"])
def test_the_demo(start, video, tmp_path, state):
    cache = tmp_path / "cache"
    variables = {"NUMBA_CACHE_DIR": str(cache)} if state == "compiling" else {}
    job = start("demo", variables, input=[] if state == "rendering" else video)
    reached = {
        "rendering": lambda: any(tmp_path.glob("*/.room*")),
        "compiling": lambda: any(cache.rglob("*.nbc")),
        "playing": lambda: any(tmp_path.glob("*/.annotated*.mp4")) and "playing long" in job.log,
    }
    job.until(reached[state])
    job.press_ctrl_c()
    assert job.end() in ((0, 130) if state == "playing" else (130,))
    assert job.files
    assert not any(tmp_path.glob("tiercel-demo/.*"))
