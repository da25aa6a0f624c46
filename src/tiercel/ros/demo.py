"""Play an input through the nodes over ROS 2, and record what they answer."""

import contextlib
import csv
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage
from tiercel_perception.msg import InitializerStatus, Timing

from tiercel.errors import TiercelError
from tiercel.evaluation.samples import Sample, Sampler
from tiercel.evaluation.table import Table, fates_table
from tiercel.evaluation.timings import AGE, Timings
from tiercel.frames.video_writer import VideoWriter
from tiercel.outputs import new_output
from tiercel.pipeline.graph import GraphNode
from tiercel.ros.messages import decode_image, stamp_ns
from tiercel.ros.probe import Probe, open_probe
from tiercel.ros.timing import stages_of

VIDEO, TIMING, LOG = "annotated.mp4", "timing.csv", "nodes.log"

_PICTURES_QUEUED = 200
_SETTLE_SECONDS = 1.0


class Outcome(NamedTuple):
    """`fates` carries each node's timings."""

    fates: Table
    samples: list[Sample]
    map: str


class _Recorder:
    """Keeps the nodes' timings, and queues the overlay's pictures for the encoder."""

    def __init__(self, probe: Probe, nodes: list[GraphNode], on_frame: Callable[[], None]) -> None:
        self.sent = 0
        self.attempts: list[Any] = []
        self.timings: dict[str, list[Any]] = {
            each.name: [] for each in nodes if each.kind != "overlay"
        }
        self.pictures: queue.Queue[Any] = queue.Queue(_PICTURES_QUEUED)
        self._on_frame = on_frame
        probe.listen(CameraInfo, "camera_info", self._on_camera_info)
        probe.listen(ImageMessage, "overlay/image", self._on_picture)
        probe.listen(InitializerStatus, "initializer/status", self.attempts.append)
        for name, timings in self.timings.items():
            probe.listen(Timing, f"{name}/timing", timings.append)

    def _on_camera_info(self, _message: Any) -> None:
        self.sent += 1
        self._on_frame()

    def _on_picture(self, message: Any) -> None:
        with contextlib.suppress(queue.Full):
            self.pictures.put_nowait(message)


def run_demo(
    nodes: list[GraphNode],
    source: dict[str, Any],
    rate: float,
    seconds: float,
    folder: Path,
    on_frame: Callable[[], None],
    stop: threading.Event,
) -> Outcome:
    """Run the `source` node with these parameters, to its end or for `seconds` if not 0."""
    with (
        (folder / LOG).open("w") as log,
        open_probe("demo", log, stop) as probe,
        ThreadPoolExecutor(1) as encoder,
    ):
        recorder = _Recorder(probe, nodes, on_frame)
        encoding = encoder.submit(_encode, recorder.pictures, folder / VIDEO, rate)
        try:
            _play(probe, nodes, source, seconds, encoding.done, recorder)
        except TiercelError as error:
            if stop.is_set():
                raise KeyboardInterrupt from None
            last_words = (folder / LOG).read_text(errors="replace").splitlines()[-4:]
            raise TiercelError("\n".join([f"{error}. {folder / LOG} ends:", *last_words])) from None
        finally:
            while not encoding.done():
                with contextlib.suppress(queue.Full):
                    recorder.pictures.put(None, timeout=0.01)
        if not all(recorder.timings.values()):
            if stop.is_set():
                raise KeyboardInterrupt
            raise TiercelError(f"no frame was answered; see {folder / LOG}")
        samples = encoding.result()
    _write_timing(recorder.timings, folder / TIMING)
    origin = min(stamp_ns(own[0].header) for own in recorder.timings.values())
    timings = {node: _summed_up(own, origin) for node, own in recorder.timings.items()}
    return Outcome(fates_table(recorder.sent, timings), samples, _map(recorder.attempts))


def _play(
    probe: Probe,
    nodes: list[GraphNode],
    source: dict[str, Any],
    seconds: float,
    aborted: Callable[[], bool],
    recorder: _Recorder,
) -> None:
    for node in nodes:
        probe.processes.start_node(replace(node, namespace=probe.namespace))
    probe.await_subscribers("image", len(nodes))
    parameters = {**source, "wait_for_subscribers": len(nodes)}
    player_node = GraphNode("source", "source", probe.namespace, parameters)
    player = probe.processes.start_node(player_node)

    def ended() -> bool:
        return aborted() or player.poll() is not None

    probe.spin_until(lambda: recorder.sent or ended())
    probe.spin_until(ended, seconds or float("inf"))
    probe.processes.any_running()
    probe.processes.stop(player_node.full_name)
    probe.spin_for(_SETTLE_SECONDS)


def _encode(pictures: "queue.Queue[Any]", path: Path, rate: float) -> list[Sample]:
    os.nice(19)  # on Linux this lowers only this thread, and those that it starts
    sampler, origin = Sampler(), 0
    with new_output(path) as draft, VideoWriter(draft, rate) as video:
        while (message := pictures.get()) is not None:
            picture, stamp = decode_image(message), stamp_ns(message.header)
            origin = origin or stamp
            video.write(picture)
            if sampler.due():
                sampler.add(f"at {(stamp - origin) / 1e9:.1f} s", picture)
    return sampler.samples()


def _write_timing(timings: dict[str, list[Any]], path: Path) -> None:
    rows = [
        {
            "node": node,
            "stamp_ns": stamp_ns(each.header),
            "executor": each.executor,
            "missed": each.missed,
            "deadline_ms": round(each.deadline_ms, 4),
            **{f"{name}_ms": round(ms, 4) for name, ms in _durations(each).items()},
        }
        for node, own in timings.items()
        for each in own
    ]
    with new_output(path) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def _durations(timing: Any) -> dict[str, float]:
    return {**stages_of(timing), AGE: timing.age_ms}


def _map(attempts: list[Any]) -> str:
    if not attempts:
        return "none was tried; it needs --camera, or a bag with a calibration"
    last = attempts[-1]
    return f"{f'at attempt {len(attempts)}' if last.initialized else 'none'}: {last.explanation}"


def _summed_up(messages: list[Any], origin_ns: int) -> Timings:
    timings = Timings(messages[-1].executor)
    for each in messages:
        fates = {fate: getattr(each, fate) for fate in ("dropped", "lost", "rejected")}
        seconds = (stamp_ns(each.header) - origin_ns) / 1e9
        timings.add(seconds, _durations(each), each.deadline_ms, fates)
    timings.answered = messages[-1].answered  # the probe may have been found a few frames late
    return timings
