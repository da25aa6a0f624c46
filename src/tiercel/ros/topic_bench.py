"""Latency from a camera's stamp to a subscriber's mask, between processes, beside a plain node."""

import itertools
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage

from tiercel.evaluation.clips import tiled, write_video
from tiercel.evaluation.foreground_bench import FULL_HD
from tiercel.evaluation.interleaving import Progress
from tiercel.evaluation.table import Table
from tiercel.image import Image
from tiercel.pipeline.graph import GraphNode
from tiercel.realtime.statistics import Summary
from tiercel.ros.messages import stamp_ns
from tiercel.ros.plain_nodes import start_plain
from tiercel.ros.probe import open_probe

_RATE = 30
_CAMERAS = {"stock reliable": (640, 480), "stock best effort": (640, 480), "source": FULL_HD}
_NODES = ("tiercel", "plain")
_ROUND_SECONDS = 10
_DISCOVERY_SECONDS = 0.5
_SETTLE_SECONDS = 1.5


def topic_latency(clip: Sequence[Image], seconds: float, progress: Progress) -> Table:
    """The two nodes take turns, with `seconds` of frames in all for each."""
    rounds = math.ceil(seconds / _ROUND_SECONDS)
    sent = dict.fromkeys(itertools.product(_CAMERAS, _NODES), 0)
    latencies: dict[tuple[str, str], list[float]] = {case: [] for case in sent}
    with tempfile.TemporaryDirectory() as name, (Path(name) / "log").open("w") as log:
        videos = {camera: Path(name) / f"{camera}.mp4" for camera in _CAMERAS}
        for camera in progress(list(_CAMERAS), "encoding"):
            # Forwards and then backwards, so that looping is no cut.
            write_video(tiled([*clip, *clip[-2:0:-1]], _CAMERAS[camera]), videos[camera], _RATE)
        for camera, node in progress(list(sent) * rounds, "topics"):
            count, measured = _measure(camera, node, videos[camera], seconds / rounds, log)
            sent[camera, node] += count
            latencies[camera, node] += measured
    columns = ("camera", "size", "node", "answered %", "median", "p99", "deviation")
    table = Table(f"{_RATE} Hz between processes: stamp to mask received, in ms", columns)
    for (camera, node), values in latencies.items():
        summary = Summary.of(values or [float("nan")])
        answered = 100 * len(values) / max(sent[camera, node], 1)
        figures = answered, summary.median, summary.p99, summary.deviation
        table.rows.append((camera, "x".join(map(str, _CAMERAS[camera])), node, *figures))
    return table


def _measure(
    camera: str, node: str, video: Path, seconds: float, log: IO[str]
) -> tuple[int, list[float]]:
    """How many frames were sent in the measured time, and the latencies of those answered."""
    reliability = "best_effort" if camera.endswith("best effort") else "reliable"
    stamps: list[int] = []
    latencies: dict[int, float] = {}

    def on_mask(message: Any) -> None:
        stamp = stamp_ns(message.header)
        latencies[stamp] = (time.time_ns() - stamp) / 1e6

    with open_probe("bench", log) as probe:
        probe.listen(ImageMessage, "foreground/mask", on_mask)
        probe.listen(CameraInfo, "camera_info", lambda each: stamps.append(stamp_ns(each.header)))
        if node == "tiercel":
            probe.processes.start_node(GraphNode("foreground", "foreground", probe.namespace))
        else:
            start_plain(probe, "mog2", reliability)
        probe.await_subscribers("image")
        if camera == "source":
            parameters = {"input": str(video), "loop": True}
            probe.processes.start_node(GraphNode("source", "source", probe.namespace, parameters))
        else:
            start_plain(probe, "camera", str(video), reliability)
        probe.spin_until(lambda: stamps)
        # A stock camera does not wait to be discovered, and what it sends before reaches nobody.
        if camera != "source":
            probe.spin_for(_DISCOVERY_SECONDS)
            stamps.clear()
        probe.spin_for(seconds)
        measured = stamps.copy()
        probe.spin_for(_SETTLE_SECONDS)
    return len(measured), [latencies[stamp] for stamp in measured if stamp in latencies]
