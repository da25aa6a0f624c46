"""Score an initializer's first map from each of many starts against the true poses."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import SourceError
from tiercel.frames.calibration import Camera
from tiercel.frames.sources import open_source
from tiercel.image import Image
from tiercel.initialization.initializer import MapInitializer

Floats = NDArray[np.float64]
T = TypeVar("T")

START_EVERY, FRAMES_ALLOWED = 5, 20
MAX_ROTATION_ERROR, MAX_DIRECTION_ERROR = 2.0, 10.0  # degrees


class Pose(NamedTuple):
    """x_second = rotation @ x_first + translation."""

    rotation: Floats
    translation: Floats


class PoseError(NamedTuple):
    """In degrees."""

    rotation: float
    direction: float

    @classmethod
    def between(cls, found: Pose, truth: Pose) -> "PoseError":
        """A translation of zero has no direction, and counts as a right angle off."""
        chord = float(np.linalg.norm(found.rotation - truth.rotation)) / math.sqrt(8)
        sine = float(np.linalg.norm(np.cross(found.translation, truth.translation)))
        cosine = float(found.translation @ truth.translation)
        direction = math.atan2(sine, cosine) if sine or cosine else math.pi / 2
        return cls(math.degrees(2 * math.asin(min(chord, 1))), math.degrees(direction))

    @property
    def right(self) -> bool:
        return self.rotation <= MAX_ROTATION_ERROR and self.direction <= MAX_DIRECTION_ERROR


@dataclass(frozen=True)
class PosedSequence:
    """Frames, their camera, and its true camera-to-world pose in each."""

    name: str
    camera: Camera
    rotations: Floats
    positions: Floats
    read: Callable[[], list[Image]]

    @property
    def starts(self) -> range:
        """Those with all their allowed frames in the sequence."""
        return range(0, len(self.positions) - FRAMES_ALLOWED + 1, START_EVERY)

    def true_pose(self, first: int, second: int) -> Pose:
        to_second = self.rotations[second].T
        shift = self.positions[first] - self.positions[second]
        return Pose(to_second @ self.rotations[first], to_second @ shift)


class Contender(Protocol):
    """An initializer, as it is scored."""

    def reset(self) -> None: ...

    def add(self, frame: Image) -> tuple[int, Pose] | None:
        """Once there is a map: which added frame is its first view, and this frame's pose."""


class TiercelContender:
    """`MapInitializer` with its defaults, on the CPU."""

    def __init__(self, camera: Camera) -> None:
        self._initializer = MapInitializer(camera, executor="cpu")
        self._initializer.warm_up()

    def reset(self) -> None:
        self._initializer.reset()

    def add(self, frame: Image) -> tuple[int, Pose] | None:
        found = self._initializer.add(frame).map
        return (found.reference_index, Pose(found.rotation, found.translation)) if found else None


class Outcome(NamedTuple):
    """Of one start."""

    error: PoseError | None  # None if there was no map
    times_ms: list[float]  # of each frame that was added


class InitializationScore(NamedTuple):
    """Medians are in degrees, over all maps, right or wrong."""

    right: int
    wrong: int
    none: int
    median_rotation_error: float
    median_direction_error: float

    @classmethod
    def of(cls, errors: Iterable[PoseError | None]) -> "InitializationScore":
        every = list(errors)
        maps = [error for error in every if error]
        right = sum(error.right for error in maps)
        medians = [statistics.median(each) for each in zip(*maps, strict=True)] or [math.nan] * 2
        return cls(right, len(maps) - right, len(every) - len(maps), *medians)


def try_start(
    contender: Contender, sequence: PosedSequence, frames: Sequence[Image], start: int
) -> Outcome:
    """Add frames from `start` on, until the first map."""
    contender.reset()
    times = []
    for index in range(start, start + FRAMES_ALLOWED):
        found, ms = timed(partial(contender.add, frames[index]))
        times.append(ms)
        if found:
            truth = sequence.true_pose(start + found[0], index)
            return Outcome(PoseError.between(found[1], truth), times)
    return Outcome(None, times)


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """Its result, and the milliseconds for which this thread ran: other programs add none."""
    started = time.thread_time()
    return call(), (time.thread_time() - started) * 1e3


def load_posed_sequences(folder: Path | str) -> list[PosedSequence]:
    """Each subfolder that has a poses.txt in TUM's format, with camera.yaml and img/."""
    sequences = [_load(path.parent) for path in sorted(Path(folder).glob("*/poses.txt"))]
    if not sequences:
        raise SourceError(f"{folder} has no subfolder with a poses.txt")
    return sequences


def _load(folder: Path) -> PosedSequence:
    path = folder / "poses.txt"
    try:
        poses = np.loadtxt(path, ndmin=2)
    except (OSError, ValueError) as error:
        raise SourceError(f"{path} cannot be read: {error}") from None
    if poses.shape[1] != 8 or not np.isfinite(poses).all() or not poses[:, 4:].any(axis=1).all():
        raise SourceError(f"each line of {path} must be: time, x y z, and a quaternion x y z w")

    def read() -> list[Image]:
        with open_source(str(folder / "img")) as source:
            frames = [frame.image for frame in source]
        if len(frames) != len(poses):
            raise SourceError(f"{folder} has {len(frames)} frames, but {len(poses)} poses")
        return frames

    rotations = np.array([_rotation(quaternion) for quaternion in poses[:, 4:]])
    camera = Camera.from_yaml(folder / "camera.yaml")
    return PosedSequence(folder.name, camera, rotations, poses[:, 1:4], read)


def _rotation(quaternion: Floats) -> Floats:
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.asarray(np.eye(3) + 2 * w * skew + 2 * skew @ skew)
