"""Foreground, four targets and the initializer on one camera, beside plain OpenCV nodes."""

import contextlib
import itertools
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from sensor_msgs.msg import CameraInfo
from tiercel_perception.msg import InitializerStatus
from vision_msgs.msg import Detection2DArray

from tiercel.box import Box
from tiercel.evaluation.clips import write_video
from tiercel.evaluation.interleaving import Progress
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.table import Table
from tiercel.evaluation.timings import Timings
from tiercel.frames.calibration import Camera
from tiercel.pipeline.graph import GraphNode
from tiercel.realtime.process import freeze_garbage, resident_bytes
from tiercel.realtime.statistics import Summary
from tiercel.ros.messages import stamp_ns
from tiercel.ros.plain_nodes import start_plain
from tiercel.ros.probe import Probe, open_probe

OURS, PLAIN = "Tiercel", "plain"

_SIZE, _RATE, _DEADLINE_MS = (1280, 720), 30, 33.0
_VIEWS = range(170, 270)  # a second at rest, and then the camera slides
# A robot, two posters and part of the pillar, which stay in sight.
_TARGETS = [
    Box(592, 258, 90, 200),
    Box(535, 15, 100, 100),
    Box(340, 0, 110, 80),
    Box(900, 75, 100, 90),
]
_RESULTS = {
    "foreground": (Detection2DArray, "foreground/boxes"),
    "tracker": (Detection2DArray, "tracker/boxes"),
    "initializer": (InitializerStatus, "initializer/status"),
}
_ROUND_SECONDS, _SETTLE_SECONDS = 20, 1.5
_MEMORY_SETTLED = 0.1  # of the run; by then the tracker's history of frames is full


@dataclass
class _Run:
    """One contender's frames: each node's latency by stamp, in ms."""

    stamps: list[int] = field(default_factory=list)
    latencies: dict[str, dict[int, float]] = field(
        default_factory=lambda: {node: {} for node in _RESULTS}
    )
    fewest_targets: int = len(_TARGETS)
    maps: int = 0
    resident: list[int] = field(default_factory=list)

    def listener(self, node: str) -> Callable[[Any], None]:
        def on_result(message: Any) -> None:
            stamp = stamp_ns(message.header)
            self.latencies[node][stamp] = (time.time_ns() - stamp) / 1e6
            if node == "tracker":
                self.fewest_targets = min(self.fewest_targets, len(message.detections))
            self.maps += node == "initializer" and message.initialized

        return on_result

    def has_answers_since(self, stamp: int) -> bool:
        return all(next(reversed(each), 0) >= stamp for each in self.latencies.values())

    def of(self, nodes: Sequence[str]) -> list[float]:
        """Of each frame sent, until the last of these nodes answered; infinite if one did not."""
        own = [self.latencies[node] for node in nodes]
        return [max(each.get(stamp, math.inf) for each in own) for stamp in self.stamps]


def beside_plain_nodes(contenders: Sequence[str], seconds: float, progress: Progress) -> Table:
    """They take turns, with `seconds` of frames in all for each."""
    rounds = math.ceil(seconds / _ROUND_SECONDS)
    runs = {name: _Run() for name in contenders}
    with _material() as (video, log):
        for name in progress(list(contenders) * rounds, "pipeline"):
            _measure(name, runs[name], video, seconds / rounds, log)
    columns = ("nodes", "result", "answered %", "in time %", "median", "deviation", "p99", "worst")
    table = Table("The pipeline at 720p and 30 Hz: stamp to result received, in ms", columns)
    for (name, run), result in itertools.product(runs.items(), [*_RESULTS, "all three"]):
        table.rows.append((name, result, *_figures(run, result)))
    return table


def soak(seconds: float) -> Table:
    run = _Run()
    with _material() as (video, log):
        _measure(OURS, run, video, seconds, log)
    resident = np.array(run.resident[int(len(run.resident) * _MEMORY_SETTLED) :]) / 1e6
    memory = resident[0], 100 * np.ptp(resident) / resident[0]
    columns = ("frames", "answered %", "in time %", "median", "deviation", "p99", "worst")
    table = Table(
        f"The pipeline in one process for {seconds:g} s: stamp to the last result, in ms",
        (*columns, "resident MB", "its range %", "fewest targets", "maps"),
        [(len(run.stamps), *_figures(run, "all three"), *memory, run.fewest_targets, run.maps)],
    )
    timings = table.timings[OURS] = Timings()
    unanswered = 0
    for stamp, latency in zip(run.stamps, run.of(list(_RESULTS)), strict=True):
        unanswered += latency == math.inf
        if latency < math.inf:
            at = (stamp - run.stamps[0]) / 1e9
            timings.add(at, {"total": latency}, _DEADLINE_MS, {"dropped": unanswered})
    return table


def _figures(run: _Run, result: str) -> tuple[float, ...]:
    latencies = np.array(run.of([result] if result in _RESULTS else list(_RESULTS)))
    answered = np.isfinite(latencies)
    summary = Summary.of(latencies[answered] if answered.any() else [math.nan])
    shares = [100 * float(each.mean()) for each in (answered, latencies <= _DEADLINE_MS)]
    return *shares, summary.median, summary.deviation, summary.p99, summary.worst


@contextlib.contextmanager
def _material() -> Iterator[tuple[Path, IO[str]]]:
    """A clip with its calibration beside it. It runs back too, so that looping is no cut."""
    scene = RenderedScene(*_SIZE)
    frames = [scene.render(at).image for at in _VIEWS]
    with tempfile.TemporaryDirectory() as name, (Path(name) / "log").open("w") as log:
        write_video([*frames, *frames[-2:0:-1]], Path(name) / "room.mp4", _RATE)
        del frames
        camera = Camera.pinhole(*_SIZE, scene.camera_matrix[0, 0])
        (Path(name) / "room.yaml").write_text(camera.as_yaml())
        yield Path(name) / "room.mp4", log


def _measure(contender: str, run: _Run, video: Path, seconds: float, log: IO[str]) -> None:
    stamps: list[int] = []
    freeze_garbage()  # a pause of this process would count as the nodes' latency
    with open_probe("bench", log) as probe:
        for node, (message_type, topic) in _RESULTS.items():
            probe.listen(message_type, topic, run.listener(node))
        probe.listen(CameraInfo, "camera_info", lambda each: stamps.append(stamp_ns(each.header)))
        process = _start_nodes(probe, contender, str(video.with_suffix(".yaml")))
        # Plain nodes would get few frames from a camera without our DDS profile.
        start_plain(probe, "camera", str(video), "reliable", stock=contender == OURS)
        probe.spin_until(lambda: stamps and run.has_answers_since(stamps[0]))
        stamps.clear()
        started = time.monotonic()
        while (left := started + seconds - time.monotonic()) > 0:
            probe.spin_for(min(left, 1))
            run.resident.append(resident_bytes(process))
        run.stamps += stamps
        probe.spin_for(_SETTLE_SECONDS)


def _start_nodes(probe: Probe, contender: str, calibration: str) -> int:
    """Returns a process id once they listen."""
    boxes = ";".join(box.as_text() for box in _TARGETS)
    if contender == PLAIN:
        start_plain(probe, "blobs")
        start_plain(probe, "kcf", boxes)
        process = start_plain(probe, "orb", calibration)
    else:
        own: dict[str, dict[str, Any]] = {
            "tracker": {"initial_boxes": boxes},
            "initializer": {"continuous": True, "calibration": calibration},
        }
        nodes = [GraphNode(kind, kind, probe.namespace, own.get(kind, {})) for kind in _RESULTS]
        process = probe.processes.start_host(nodes)
    probe.await_subscribers("image", len(_RESULTS) if contender == PLAIN else 1)
    return process.pid
