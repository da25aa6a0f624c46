"""Speed and accuracy of the map initializer beside OpenCV and, if it is installed, PoseLib."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tiercel.evaluation.initialization_accuracy import (
    Contender,
    Floats,
    InitializationScore,
    Outcome,
    Pose,
    PosedSequence,
    PoseError,
    TiercelContender,
    timed,
    try_start,
)
from tiercel.evaluation.initialization_peers import OrbMatcher, PeerContender, estimators
from tiercel.evaluation.interleaving import Progress
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.table import Table
from tiercel.evaluation.timings import Timings
from tiercel.executors.threads import set_threads
from tiercel.frames.calibration import Camera
from tiercel.image import Image
from tiercel.initialization.coverage import Coverage
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.initializer import MapInitializer
from tiercel.initialization.motion import find_motion
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.verdict import Judge

_DEFAULTS = InitializerSettings()
_SIZES = ((320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160))
_PAIR_GAP = 5  # frames between the two views whose matches every estimator is given
_SCORE_COLUMNS = ("right", "wrong", "none", "median rotation deg", "median direction deg")


def accuracy(sequences: Sequence[PosedSequence], progress: Progress) -> Table:
    """Each start is tried by all in turn. Times are over every frame added, features included."""
    set_threads(1)
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    for sequence in progress(sequences, "initialising"):
        frames = sequence.read()
        contenders: dict[str, Contender] = {"Tiercel": TiercelContender(sequence.camera)}
        contenders |= {
            name: PeerContender(sequence.camera, each) for name, each in estimators().items()
        }
        for start in sequence.starts:
            for name, contender in contenders.items():
                outcomes[name].append(try_start(contender, sequence, frames, start))
    columns = ("initializer", *_SCORE_COLUMNS, "frames a start", "ms a frame", "p99 ms")
    title = f"Initialisation, one thread: {len(outcomes['Tiercel'])} starts"
    table = Table(title, (*columns, "x Tiercel's time"))
    times = {name: [ms for each in own for ms in each.times_ms] for name, own in outcomes.items()}
    for name, own in times.items():
        if own:
            score = InitializationScore.of(each.error for each in outcomes[name])
            frames_used, ms = len(own) / len(outcomes[name]), statistics.mean(own)
            slowest, ratio = float(np.percentile(own, 99)), ms / statistics.mean(times["Tiercel"])
            table.rows.append((name, *score, frames_used, ms, slowest, ratio))
            table.timings[name] = Timings.of(own)
    return table


def geometry(sequences: Sequence[PosedSequence], progress: Progress) -> Table:
    """Every estimator's best pose from the same matches, whether or not it would be accepted.

    Tiercel's time includes triangulation and its checks.
    """
    set_threads(1)
    solvers = estimators()
    results: dict[tuple[str, str], list[tuple[PoseError | None, float]]] = defaultdict(list)
    for sequence in progress(sequences, "geometry"):
        focal = sequence.camera.focal
        for source, pixels, truth in _matches(sequence):
            rays = sequence.camera.bearings(pixels).reshape(-1, 2, 3)
            calls = {"Tiercel": partial(_our_pose, rays, focal, pixels)}
            calls |= {name: partial(each, rays, focal) for name, each in solvers.items()}
            for name, call in calls.items():
                found, ms = timed(call)
                error = PoseError.between(found[0], truth) if found else None
                results[source, name].append((error, ms))
    columns = ("matches", "estimator", *_SCORE_COLUMNS, "ms a pair", "x Tiercel's time")
    table = Table(f"Geometry alone, one thread: views {_PAIR_GAP} frames apart", columns)
    means = {key: statistics.mean(ms for _, ms in own) for key, own in results.items()}
    for key, own in results.items():
        score = InitializationScore.of(error for error, _ in own)
        table.rows.append((*key, *score, means[key], means[key] / means[key[0], "Tiercel"]))
    return table


def sizes(length: int) -> Table:
    """`length` colour frames of the rendered scene at each size, with one map after another."""
    set_threads(1)
    scenes = [RenderedScene(*size) for size in _SIZES]
    initializers = [MapInitializer(_camera_of(scene), executor="cpu") for scene in scenes]
    for initializer in initializers:
        initializer.warm_up()
    times: list[list[float]] = [[] for _ in scenes]
    maps = [0] * len(scenes)
    for index in _moving(scenes[0])[:length]:
        for at, scene in enumerate(scenes):
            attempt, ms = timed(partial(initializers[at].add, scene.render(index).image))
            times[at].append(ms)
            maps[at] += attempt.map is not None
    columns = ("frame", "maps", "median ms a frame", "most ms")
    table = Table("Initialisation by size, one thread", columns)
    for (width, height), count, own in zip(_SIZES, maps, times, strict=True):
        table.rows.append((f"{width}x{height}", count, statistics.median(own), max(own)))
    return table


def rendered_sequence(width: int = 640, height: int = 480, seed: int = 0) -> PosedSequence:
    """The rendered scene while its camera moves, for a machine with no real sequences."""
    scene = RenderedScene(width, height, seed)
    frames = [scene.render(index) for index in _moving(scene)[::2]]
    images = [frame.image for frame in frames]
    rotations = np.array([frame.rotation for frame in frames])
    positions = np.array([frame.position for frame in frames])
    return PosedSequence("rendered", _camera_of(scene), rotations, positions, lambda: images)


def _moving(scene: RenderedScene) -> range:
    return range(scene.moves_from, len(scene))


def _camera_of(scene: RenderedScene) -> Camera:
    return Camera.pinhole(scene.width, scene.height, scene.camera_matrix[0, 0])


def _matches(sequence: PosedSequence) -> Iterator[tuple[str, Floats, Pose]]:
    """From each start: Tiercel's sub-pixel matches, and OpenCV's coarser ones."""
    frames, initializer = sequence.read(), MapInitializer(sequence.camera, executor="cpu")
    initializer.warm_up()
    for start in sequence.starts:
        pair: tuple[Image, Image] = frames[start], frames[start + _PAIR_GAP]
        initializer.reset()
        orb = OrbMatcher()
        for frame in pair:
            ours, theirs = initializer.add(frame).matched_pixels.astype(np.float64), orb.add(frame)
        for source, pixels in (("Tiercel", ours), ("OpenCV ORB", theirs)):
            if len(pixels) >= initializer.settings.min_matches:
                yield source, pixels, sequence.true_pose(start, start + _PAIR_GAP)


def _our_pose(rays: Floats, focal: float, pixels: Floats) -> tuple[Pose, object] | None:
    places = pixels.astype(np.float32)
    judge = Judge(places, Coverage(places[:, 0]), _DEFAULTS)
    motion = find_motion(rays.astype(np.float32), judge.votes, focal, _DEFAULTS, CpuSteps())
    verdict = judge.of_motion(motion)
    return (Pose(motion.rotation, motion.direction), verdict.inliers) if motion else None
