"""Many cameras on one detector: real streams in real time, and large sites in simulation."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiercel.detection.settings import DetectorSettings
from tiercel.evaluation.camera_simulation import Simulation
from tiercel.evaluation.interleaving import Progress
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.table import Table
from tiercel.executors.threads import set_threads
from tiercel.frames.video_writer import VideoWriter
from tiercel.pipeline.cameras.capacity import AdmissionError
from tiercel.pipeline.cameras.links import DetectorLink, local_links
from tiercel.pipeline.cameras.scheduler import Result, Scheduler
from tiercel.pipeline.cameras.settings import ChannelSettings, SchedulerSettings
from tiercel.pipeline.notices import Notices

_BITS_A_SECOND, _RATE, _DEADLINE = 600_000, 30, 0.75
_POLICIES = {
    "default": SchedulerSettings(deadline=_DEADLINE),
    "round robin": SchedulerSettings(deadline=_DEADLINE, motion_rate=0, active_seconds=0),
}
_CASES = (
    *((4, 3, "default"), (12, 2, "default"), (12, 2, "round robin")),
    *((24, 4, "default"), (24, 23, "default")),
)
_LENGTH, _ENTRY, _BUSY_FROM = 60, 57, 100  # frames


class _Served(NamedTuple):
    position: int
    captured: float
    finished: float


def streams(model: Path, seconds: float, progress: Progress) -> Table:
    """Robots cross the active streams. In the last stream they appear every two seconds."""
    set_threads(0)
    # No detection counts, so that which streams are active does not depend on the model.
    links = local_links(DetectorSettings(model=str(model), min_score=1))
    columns = ["streams", "active", "policy", "active Hz", "quiet Hz", "longest gap"]
    columns += ["median age", "worst age", "entry reported"]
    table = Table(f"640x480 H.264 at {_RATE} Hz, deadline {_DEADLINE} s: times in ms", columns)
    with _videos() as (active, quiet, entering):
        for count, busy, policy in progress(_CASES, "cameras"):
            inputs = [active] * busy + [quiet] * (count - busy - 1) + [entering]
            try:
                results = _play(_POLICIES[policy], links, inputs, seconds)
            except AdmissionError:
                table.rows.append((count, busy, "refused", *[np.nan] * 6))
                continue
            rates = [len(each) / seconds for each in results]
            gap = max(np.diff([each.finished for each in own]).max(initial=0) for own in results)
            ages = [each.finished - each.captured for own in results for each in own]
            times = gap, np.median(ages), max(ages), np.mean(_entry_delays(results[-1]))
            figures = min(rates[:busy]), max(rates[busy:-1], default=np.nan)
            table.rows.append((count, busy, policy, *figures, *(float(t) * 1e3 for t in times)))
    return table


def sites() -> Table:
    """Each has four detectors whose speed is in step with its size, and a tenth of it is active."""
    columns = ("channels", "detectors", "results", "missed", "us of simulation an event")
    table = Table(f"Simulated sites, deadline {_DEADLINE} s", columns)
    for count in (15, 60, 240):
        simulation = Simulation(SchedulerSettings(deadline=_DEADLINE))
        for _ in range(4):
            simulation.add_detector(1.5 / count)
        cameras = [simulation.add_camera(10) for _ in range(count)]
        for camera in cameras[::10]:
            camera.busy_from = 0
        started = time.perf_counter()
        simulation.run(4800 / count)
        served, missed, received = (
            sum(getattr(channel, name) for channel in simulation.cameras)
            for name in ("served", "missed", "received")
        )
        cost = (time.perf_counter() - started) / (served + received) * 1e6
        table.rows.append((count, len(simulation.detectors), served, missed, cost))
    return table


@contextlib.contextmanager
def _videos() -> Iterator[list[Path]]:
    scene = RenderedScene()
    busy = [scene.render(_BUSY_FROM + at).image for at in range(_LENGTH)]
    empty, rng = scene.render(0).image, np.random.default_rng(0)
    quiet = [
        np.clip(empty + rng.normal(0, 1.5, empty.shape), 0, 255).astype(np.uint8) for _ in busy
    ]
    clips = busy, quiet, quiet[:_ENTRY] + busy[_ENTRY:]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{at}.mp4" for at in range(len(clips))]
        for path, clip in zip(paths, clips, strict=True):
            with VideoWriter(path, _RATE, _BITS_A_SECOND) as video:
                for frame in clip:
                    video.write(frame)
        yield paths


def _play(
    settings: SchedulerSettings, links: Sequence[DetectorLink], inputs: list[Path], seconds: float
) -> list[list[_Served]]:
    results: dict[str, list[_Served]] = {str(at): [] for at in range(len(inputs))}

    def keep(result: Result) -> None:
        served = _Served(result.frame.index, result.captured, time.perf_counter())
        results[result.channel.name].append(served)

    warn = Notices(print).warn
    channels = [ChannelSettings(str(path), loop=True) for path in inputs]
    with contextlib.closing(Scheduler(settings, links, keep, warn)) as scheduler:
        scheduler.await_detectors(links)
        scheduler.add_all(dict(zip(results, channels, strict=True)))
        time.sleep(seconds)
    return list(results.values())


def _entry_delays(results: list[_Served]) -> list[float]:
    """From the capture of each frame in which the robots appear, until it or a later is served."""
    delays = []
    for entry in range(_ENTRY, results[-1].position, _LENGTH):
        index, captured, finished = next(each for each in results if each.position >= entry)
        delays.append(finished - captured + (index - entry) / _RATE)
    return delays
