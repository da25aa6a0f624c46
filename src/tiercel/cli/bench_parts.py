"""What each part of `tiercel bench` measures. A part yields tables, and what it skipped and why."""

import contextlib
import importlib.util
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tiercel.errors import ExecutorError

if TYPE_CHECKING:
    from tiercel.evaluation.table import Table
    from tiercel.image import Image

_Results: TypeAlias = "Iterator[Table | str]"

_NO_DATA = "{} accuracy: it needs {}/ in the folder of --data or TIERCEL_DATA"


class Material(NamedTuple):
    """The command's options."""

    data: Path | None
    model: Path | None
    nano: Path | None
    dpu: bool
    quick: bool

    def folder(self, name: str) -> Path | None:
        return self.data / name if self.data and (self.data / name).is_dir() else None

    def clips(self) -> dict[str, list["Image"]]:
        from tiercel.evaluation.clips import load_clips
        from tiercel.evaluation.foreground_accuracy import load_sequences

        folder = self.folder("foreground")
        return load_clips(load_sequences(folder) if folder else [], 18 if self.quick else 240)


def _foreground(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation import foreground_bench
    from tiercel.evaluation.foreground_accuracy import load_sequences

    if folder := material.folder("foreground"):
        yield foreground_bench.accuracy(load_sequences(folder), track)
    else:
        yield _NO_DATA.format("foreground", "foreground")
    clips = material.clips()
    yield foreground_bench.speed(clips, track)
    sweep = foreground_bench.SIZES[: 2 if material.quick else None]
    yield foreground_bench.sizes(clips, track, sweep)


def _tracking(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation import tracking_bench, tracking_costs
    from tiercel.evaluation.tracking_accuracy import load_tracking_sequences

    if folder := material.folder("tracking"):
        if missing := tracking_bench.missing_peers():
            yield f"{' and '.join(missing)}: they need opencv-contrib-python"
        sequences = load_tracking_sequences(folder)[: 1 if material.quick else None]
        yield tracking_bench.accuracy(sequences, track, nano=material.nano, dpu=material.dpu)
    else:
        yield _NO_DATA.format("tracking", "tracking")
    length = 30 if material.quick else 600
    yield tracking_bench.sizes(length)
    yield from tracking_costs.stages_and_places(length)
    yield tracking_costs.memory()


def _networks(material: Material) -> _Results:
    from tiercel.cli.console import track

    if material.quick:
        yield "the official networks: they take minutes"
    elif not all(map(importlib.util.find_spec, ("torch", "onnx"))):
        yield "the official networks: they need the `models` extra"
    else:
        from tiercel.evaluation.network_bench import official_networks

        yield official_networks(12, track)


def _initialization(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation import initialization_bench
    from tiercel.evaluation.initialization_accuracy import load_posed_sequences
    from tiercel.evaluation.initialization_peers import missing_peers

    if missing_peers():
        yield "PoseLib: it needs poselib"
    if not (folder := material.folder("twoview")):
        yield _NO_DATA.format("the initializer's real", "twoview")
    if folder and not material.quick:
        sequences = load_posed_sequences(folder)
    else:
        sequences = [initialization_bench.rendered_sequence()]
    yield initialization_bench.accuracy(sequences, track)
    yield initialization_bench.geometry(sequences, track)
    if not material.quick:
        yield initialization_bench.sizes(30)


def _detection(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation import detection_bench
    from tiercel.evaluation.detection_accuracy import load_coco
    from tiercel.evaluation.scene import RenderedScene

    if not material.model:
        yield "detection: it needs --model"
        return
    if folder := material.folder("coco/val2017"):
        yield detection_bench.accuracy(material.model, load_coco(folder), track)
    else:
        yield _NO_DATA.format("detection", "coco/val2017")
    scene = RenderedScene()
    frames = [scene.render(at).image for at in range(0, len(scene), 30)]
    yield detection_bench.speed(material.model, frames, 9 if material.quick else 90)


def _features(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation.feature_bench import features
    from tiercel.evaluation.tracking_bench import missing_peers

    if missing_peers():
        yield "KCF's peer: it needs opencv-contrib-python"
    if not material.nano:
        yield "SiamRPN++'s peer: it needs --nano"
    if not material.model:
        yield "the detector among the features: it needs --model"
    sizes, length = ([(320, 240)], 10) if material.quick else ([(320, 240), (1920, 1080)], 90)
    yield from features(sizes, length, _run, track, model=material.model, nano=material.nano)


def _run(arguments: Sequence[str]) -> None:
    from tiercel.cli.app import app

    with contextlib.redirect_stdout(io.StringIO()):
        if app(list(arguments), standalone_mode=False):  # only Ctrl-C gives an exit code here
            raise KeyboardInterrupt


def _cameras(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation import cameras_bench

    yield cameras_bench.sites()
    if material.model:
        yield cameras_bench.streams(material.model, 4 if material.quick else 20, track)
    else:
        yield "real streams: they need --model"


def _over_ros(part: Callable[[Material], _Results]) -> Callable[[Material], _Results]:
    def run(material: Material) -> _Results:
        from tiercel.ros.environment import keep_on_localhost
        from tiercel.ros.main import ros_context

        keep_on_localhost()
        try:
            with ros_context():
                yield from part(material)
        except ExecutorError as error:
            yield f"{part.__name__.lstrip('_')}: {error}"

    return run


@_over_ros
def _topics(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.ros.topic_bench import topic_latency
    from tiercel.ros.tracker_bench import many_targets

    clip, seconds = next(iter(material.clips().values())), 1 if material.quick else 20
    yield topic_latency(clip, seconds, track)
    yield many_targets(seconds)


@_over_ros
def _pipeline(material: Material) -> _Results:
    from tiercel.cli.console import track
    from tiercel.evaluation.tracking_bench import missing_peers
    from tiercel.ros.pipeline_bench import OURS, PLAIN, beside_plain_nodes

    if missing := missing_peers():
        yield "the plain nodes: their KCF needs opencv-contrib-python"
    contenders = [OURS] if missing else [OURS, PLAIN]
    yield beside_plain_nodes(contenders, 1 if material.quick else 60, track)


@_over_ros
def _soak(material: Material) -> _Results:
    from tiercel.ros.pipeline_bench import soak

    yield soak(2 if material.quick else 600)


def _kv260(material: Material) -> _Results:
    from tiercel.evaluation import kv260_bench
    from tiercel.executors.kv260.board import on_a_board, open_board
    from tiercel.realtime.power import find_power_sensor

    if material.quick:
        yield "KV260: its simulator takes minutes to compile"
        return
    sensor = find_power_sensor()
    try:
        yield kv260_bench.cycles(open_board("kv260" if on_a_board() else "kv260_sim"))
        if sensor and on_a_board():
            yield kv260_bench.energy(sensor, ("kv260", "cpu"), 10)
        else:
            yield "KV260 energy: it needs a board with its INA260"
    except ExecutorError as error:
        yield f"KV260: {error}"


PARTS: dict[str, Callable[[Material], _Results]] = {
    "foreground": _foreground,
    "tracking": _tracking,
    "networks": _networks,
    "initialization": _initialization,
    "detection": _detection,
    "features": _features,
    "cameras": _cameras,
    "topics": _topics,
    "pipeline": _pipeline,
    "soak": _soak,
    "kv260": _kv260,
}
