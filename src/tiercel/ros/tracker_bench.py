"""The tracker node under load: many targets at 720p from another process."""

import tempfile
from pathlib import Path
from typing import Any

from tiercel_perception.msg import Timing, Track, TrackArray

from tiercel.evaluation.clips import write_video
from tiercel.evaluation.table import Table
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.pipeline.graph import GraphNode
from tiercel.realtime.statistics import Summary
from tiercel.ros.probe import open_probe

_SIZE, _RATE, _TARGETS, _SIDE = (1280, 720), 30, 16, 100


def many_targets(seconds: float) -> Table:
    frames, boxes = swaying_targets(_SIZE, _SIDE, _TARGETS, length=60)
    timings: list[Any] = []
    in_sight: list[int] = []

    def on_tracks(message: Any) -> None:
        in_sight.append(sum(each.state == Track.TRACKING for each in message.tracks))

    with (
        tempfile.TemporaryDirectory() as name,
        (Path(name) / "log").open("w") as log,
        open_probe("bench", log) as probe,
    ):
        video = Path(name) / "targets.mp4"
        write_video(frames, video, _RATE)
        probe.listen(Timing, "tracker/timing", timings.append)
        probe.listen(TrackArray, "tracker/tracks", on_tracks)
        nodes: dict[str, dict[str, Any]] = {
            "tracker": {"initial_boxes": ";".join(box.as_text() for box in boxes)},
            "source": {"input": str(video), "loop": True},
        }
        for kind, parameters in nodes.items():
            probe.processes.start_node(GraphNode(kind, kind, probe.namespace, parameters))
        probe.spin_until(lambda: timings and in_sight)
        probe.spin_for(seconds)
    total, last = Summary.of([each.total_ms for each in timings]), timings[-1]
    columns = ("fewest in sight", "answered", "dropped", "lost", "median ms", "p99 ms")
    row = min(in_sight), last.answered, last.dropped, last.lost, total.median, total.p99
    return Table(f"{_TARGETS} targets at 720p and {_RATE} Hz: arrival to results", columns, [row])
