"""Every feature as a library call and as a command, on small and large frames, beside its peer."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from tiercel.detection.detector import Detector
from tiercel.evaluation import detection_bench, tracking_bench
from tiercel.evaluation.clips import write_video
from tiercel.evaluation.initialization_accuracy import Contender, TiercelContender
from tiercel.evaluation.initialization_peers import PeerContender, estimators
from tiercel.evaluation.interleaving import Progress, median_ms, time_each
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.table import Table
from tiercel.evaluation.timings import Timings
from tiercel.executors.threads import set_threads
from tiercel.foreground.segmenter import ForegroundSegmenter
from tiercel.frames.calibration import Camera
from tiercel.image import Image

_BUSY_FROM = 90  # of the rendered scene: robots and their shadows move
_COMMAND_ROUNDS = 3

_Step = Callable[[Image], Any]


class _Feature(NamedTuple):
    name: str
    frames: Sequence[Image]
    command: Sequence[str]  # without its input and output
    ours: Callable[[], _Step]
    peer_name: str
    peer: Callable[[], _Step] | None
    ends_at_a_result: bool = False


def features(
    sizes: Sequence[tuple[int, int]],
    length: int,
    run_command: Callable[[Sequence[str]], None],
    progress: Progress,
    *,
    model: Path | None,
    nano: Path | None,
) -> tuple[Table, Table]:
    """`run_command` takes what follows `tiercel`. The detector is left out without a `model`."""
    columns = ("feature", "frame", "Tiercel ms", "peer", "peer ms", "times faster")
    library = Table("Library, one thread: the median frame of the rendered room", columns)
    commands = Table(f"Commands, without Python's start: a video of {length} frames", columns)
    for width, height in progress(sizes, "features"):
        with tempfile.TemporaryDirectory() as folder:
            scene, size = RenderedScene(width, height), f"{width}x{height}"
            for feature in _features(scene, length, Path(folder), model, nano):
                set_threads(1)
                steps = [start() for start in (feature.ours, feature.peer) if start]
                times = np.transpose([time_each(steps, frame) for frame in feature.frames[1:]])
                library.rows.append(_row(feature, size, *map(statistics.median, times.tolist())))
                library.timings[f"{feature.name}, {size}"] = Timings.of(times[0].tolist())
                whole = _command_ms(feature, Path(folder), run_command)
                commands.rows.append(_row(feature, size, *whole))
    return library, commands


def _row(feature: _Feature, size: str, ours: float, peer: float = 0) -> Sequence[str | float]:
    beside = (feature.peer_name, peer, peer / ours) if peer else ("none", "", "")
    return feature.name, size, ours, *beside


def _features(
    scene: RenderedScene, length: int, folder: Path, model: Path | None, nano: Path | None
) -> Iterator[_Feature]:
    still = [scene.render(_BUSY_FROM + at).image for at in range(length)]

    def segmenter() -> _Step:
        ours = ForegroundSegmenter(executor="cpu")
        ours.warm_up()
        return ours.apply

    yield _Feature("foreground", still, ["segment"], segmenter, "OpenCV MOG2", _mog2)

    box = max(scene.render(_BUSY_FROM).boxes.values(), key=lambda each: each.width * each.height)
    trackers = {
        name: partial(_tracking, start, still[0], box)
        for name, start in tracking_bench.contenders(nano, dpu=False).items()
    }
    for name, choice, peer in (("KCF", "kcf", "KCF"), ("SiamRPN++", "siamrpn", "Nano")):
        command = ["track", "--tracker", choice, "--box", ",".join(map(str, box))]
        ours, theirs = trackers[f"Tiercel {name}"], f"OpenCV {peer}"
        yield _Feature(name, still, command, ours, theirs, trackers.get(theirs))

    camera = Camera.pinhole(scene.width, scene.height, scene.camera_matrix[0, 0])
    (folder / "camera.yaml").write_text(camera.as_yaml())
    places = np.linspace(scene.moves_from, len(scene) - 1, length)
    yield _Feature(
        "initializer",
        [scene.render(round(at)).image for at in places],
        ["initialize", "--camera", str(folder / "camera.yaml")],
        lambda: _map_after_map(TiercelContender(camera)),
        "OpenCV ORB, MAGSAC",
        lambda: _map_after_map(PeerContender(camera, estimators()["OpenCV"])),
        ends_at_a_result=True,
    )

    if model:
        detector = Detector(model, executor="cpu")
        detector.warm_up()

        def makers() -> _Step:
            return next(iter(detection_bench.peers(detector, with_opencv=False).values()))

        known = bool(detection_bench.peers(detector, with_opencv=False))
        command = ["detect", "--every-frame", "--model", str(model)]
        yield _Feature(
            "detector",
            still,
            command,
            lambda: detector.detect,
            "The makers' processing",
            makers if known else None,
        )


def _mog2() -> _Step:
    return cv2.createBackgroundSubtractorMOG2().apply


def _tracking(start: tracking_bench.Starter, first: Image, box: Any) -> _Step:
    boxes = [box]
    step = start(first, boxes)

    def follow(frame: Image) -> Any:
        step(frame)
        return boxes[-1]

    return follow


def _map_after_map(contender: Contender) -> _Step:
    def add(frame: Image) -> Any:
        if found := contender.add(frame):
            contender.reset()
        return found

    return add


def _command_ms(
    feature: _Feature, folder: Path, run_command: Callable[[Sequence[str]], None]
) -> list[float]:
    """Both sides load their model, decode the video and write their results."""
    video = folder / f"{feature.name}.mp4"
    write_video(feature.frames, video, RenderedScene.rate)

    def ours() -> None:
        out = Path(tempfile.mkdtemp(dir=folder), "out")
        options = ["--out", str(out), "--threads", "1", "--executor", "cpu"]
        run_command([*feature.command, str(video), *options])

    def peer(start: Callable[[], _Step]) -> None:
        out, step, capture = (
            Path(tempfile.mkdtemp(dir=folder)),
            start(),
            cv2.VideoCapture(str(video)),
        )
        with (out / "results.txt").open("w") as file:
            for at, (_, frame) in enumerate(capture.read() for _ in feature.frames):
                result = step(np.asarray(frame, np.uint8))
                if isinstance(result, np.ndarray):
                    cv2.imwrite(str(out / f"{at}.png"), result)
                else:
                    print(result, file=file)
                if feature.ends_at_a_result and result:
                    break

    times = [median_ms(ours, _COMMAND_ROUNDS)]
    if feature.peer:
        times.append(median_ms(partial(peer, feature.peer), _COMMAND_ROUNDS))
    return times
