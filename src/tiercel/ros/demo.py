"""Play an input through the nodes over ROS 2, and record what they answer."""

import contextlib
import csv
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sensor_msgs.msg import Image as ImageMessage
from tiercel_perception.msg import ForegroundStatus, Timing
from vision_msgs.msg import Detection2DArray

from tiercel.box import Box
from tiercel.errors import TiercelError
from tiercel.evaluation.table import Table, latency_table
from tiercel.foreground.scene_state import SceneState
from tiercel.frames.drawing import annotate
from tiercel.frames.video_writer import VideoWriter
from tiercel.image import Image
from tiercel.outputs import new_output
from tiercel.pipeline.graph import GraphNode
from tiercel.realtime.statistics import Summary
from tiercel.ros.messages import boxes_of, decode_image, stamp_ns
from tiercel.ros.probe import Probe, open_probe
from tiercel.ros.timing import stages_of

VIDEO, TIMING, LOG = "annotated.mp4", "timing.csv", "nodes.log"

_TOPICS = {
    "image": ImageMessage,
    "foreground/mask": ImageMessage,
    "foreground/boxes": Detection2DArray,
    "foreground/status": ForegroundStatus,
    "foreground/timing": Timing,
}
_STATE_NAMES = {getattr(ForegroundStatus, state.name): state.name.lower() for state in SceneState}
_VIDEO_SIDE = 960  # encoding more would take the cores from the nodes that we are timing
_FRAMES_PENDING = 30
_PICTURES_QUEUED = 200
_SETTLE_SECONDS = 1.0


class _Recorder:
    """Joins each frame with its results by their stamp."""

    def __init__(self, probe: Probe, on_answer: Callable[[], None]) -> None:
        self.sent = 0
        self.timings: list[Any] = []
        self.pictures: queue.Queue[Image | None] = queue.Queue(_PICTURES_QUEUED)
        self._on_answer = on_answer
        self._pending: dict[int, dict[str, Any]] = {}
        for topic, message_type in _TOPICS.items():
            probe.listen(message_type, topic, self._receiver(topic))

    def _receiver(self, topic: str) -> Callable[[Any], None]:
        def receive(message: Any) -> None:
            self.sent += topic == "image"
            if isinstance(message, Timing):
                self.timings.append(message)
                self._on_answer()
            stamp = stamp_ns(message.header)
            parts = self._pending.setdefault(stamp, {})
            parts[topic] = message
            if len(parts) == len(_TOPICS):
                del self._pending[stamp]
                with contextlib.suppress(queue.Full):
                    self.pictures.put_nowait(_picture(*(parts[name] for name in _TOPICS)))
            elif len(self._pending) > _FRAMES_PENDING:
                del self._pending[min(self._pending)]

        return receive


def run_demo(
    source: dict[str, Any],
    rate: float,
    seconds: float,
    folder: Path,
    on_answer: Callable[[], None],
    stop: threading.Event,
) -> list[Table]:
    """Run the `source` node with these parameters, to its end or for `seconds` if not 0."""
    with (
        (folder / LOG).open("w") as log,
        open_probe("demo", log) as probe,
        ThreadPoolExecutor(1) as encoder,
    ):
        recorder = _Recorder(probe, on_answer)
        encoding = encoder.submit(_encode, recorder.pictures, folder / VIDEO, rate)
        try:
            _play(probe, source, seconds, lambda: stop.is_set() or encoding.done(), recorder)
        except TiercelError as error:
            last_words = (folder / LOG).read_text(errors="replace").splitlines()[-4:]
            raise TiercelError("\n".join([f"{error}. {folder / LOG} ends:", *last_words])) from None
        finally:
            while not encoding.done():
                with contextlib.suppress(queue.Full):
                    recorder.pictures.put(None, timeout=0.01)
        if not recorder.timings:
            raise TiercelError(f"no frame was answered; see {folder / LOG}")
        encoding.result()
    _write_timing(recorder.timings, folder / TIMING)
    return _tables(recorder)


def _play(
    probe: Probe,
    source: dict[str, Any],
    seconds: float,
    stopped: Callable[[], bool],
    recorder: _Recorder,
) -> None:
    probe.processes.start_node(GraphNode("foreground", "foreground", probe.namespace))
    probe.await_subscriber("image")
    parameters = {**source, "wait_for_subscribers": 2}
    player = probe.processes.start_node(GraphNode("source", "source", probe.namespace, parameters))

    def ended() -> bool:
        return stopped() or player.poll() is not None

    probe.spin_until(lambda: recorder.sent or ended())
    probe.spin_until(ended, seconds or float("inf"))
    player.terminate()
    probe.spin_for(_SETTLE_SECONDS)


def _picture(image: Any, mask: Any, boxes: Any, status: Any, timing: Any) -> Image:
    frame, found = decode_image(image), decode_image(mask)
    scale = min(_VIDEO_SIDE / max(frame.shape[:2]), 1.0)
    size = max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1)
    frame, found = (np.asarray(cv2.resize(each, size), np.uint8) for each in (frame, found))
    outlines = [Box(*(value * scale for value in box)) for box in boxes_of(boxes)]
    caption = f"{_STATE_NAMES[status.state]}  {timing.total_ms:.1f} ms on {timing.executor}"
    return annotate(frame, found, outlines, caption)


def _encode(pictures: "queue.Queue[Image | None]", path: Path, rate: float) -> None:
    os.nice(19)  # on Linux this lowers only this thread, and those that it starts
    with new_output(path) as draft, VideoWriter(draft, rate) as video:
        while (picture := pictures.get()) is not None:
            video.write(picture)


def _write_timing(timings: list[Any], path: Path) -> None:
    rows = [
        {
            "stamp_ns": stamp_ns(each.header),
            "executor": each.executor,
            **{f"{name}_ms": round(ms, 4) for name, ms in stages_of(each).items()},
            "age_ms": round(each.age_ms, 4),
            "deadline_ms": round(each.deadline_ms, 4),
            "missed": each.missed,
        }
        for each in timings
    ]
    with new_output(path) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def _tables(recorder: _Recorder) -> list[Table]:
    durations: dict[str, list[float]] = {}
    for timing in recorder.timings:
        for name, ms in {**stages_of(timing), "age": timing.age_ms}.items():
            durations.setdefault(name, []).append(ms)
    last = recorder.timings[-1]
    summaries = {name: Summary.of(values) for name, values in durations.items()}
    misses = sum(timing.missed for timing in recorder.timings)
    columns = ("sent", "answered", "dropped", "lost", "rejected", "deadline ms", "missed")
    counts = recorder.sent, last.answered, last.dropped, last.lost, last.rejected
    return [
        latency_table(f"Latency of foreground on {last.executor}, in ms", summaries),
        Table("Frames", columns, [(*counts, last.deadline_ms, misses)]),
    ]
