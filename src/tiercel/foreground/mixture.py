"""Background subtraction with a mixture of Gaussians for each pixel."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tiercel.errors import FrameError, SettingError
from tiercel.executors.agreement import Tolerance, check_against_cpu
from tiercel.executors.choice import KV260_EXECUTORS, choose_executor, setting_for
from tiercel.executors.kv260.board import open_board
from tiercel.foreground.cpu import CpuMixture
from tiercel.foreground.pixel_rule import Constants
from tiercel.foreground.settings import MixtureSettings
from tiercel.image import Image, as_frame

_ALGORITHM = "foreground segmentation"
# 159/256 is near the golden ratio, so that any run of frames spreads its dither evenly.
_DITHER_STEP, _DITHER_LEVELS = 159, 256


class MixtureState(Protocol):
    """What an executor supplies: the Gaussians of every pixel of one frame size."""

    @property
    def nbytes(self) -> int: ...
    def clear(self) -> None: ...
    def update(self, frame: Image, constants: Constants) -> Image: ...
    def background(self, background_ratio: float) -> Image: ...


def _cuda_mixture(shape: tuple[int, ...], precision: int) -> MixtureState:
    from tiercel.foreground.cuda import CudaMixture

    return CudaMixture(shape, precision)


def _kv260_mixture(executor: str, shape: tuple[int, ...], _precision: int) -> MixtureState:
    from tiercel.foreground.kv260 import Kv260Mixture

    return Kv260Mixture(open_board(executor), shape)


_EXECUTORS: dict[str, Callable[[tuple[int, ...], int], MixtureState]] = {
    "cuda": _cuda_mixture,
    **{name: functools.partial(_kv260_mixture, name) for name in KV260_EXECUTORS},
    "cpu": CpuMixture,
}


class GaussianMixture:
    """Five Gaussians for each pixel, with the masks and defaults of OpenCV's MOG2.

    Keyword arguments are the fields of `MixtureSettings`. A frame of another size, or a change
    between colour and grey, restarts the model.
    """

    def __init__(self, settings: MixtureSettings | None = None, **changes: Any) -> None:
        self.settings = (settings or MixtureSettings()).changed(**changes)
        self.executor = _choose(self.settings)
        self._state: MixtureState | None = None
        self._shape: tuple[int, ...] = ()
        self._frames = 0

    @property
    def precision(self) -> int:
        """The bits really used, which the setting may leave to the executor."""
        return _precision(self.settings.precision, self.executor)

    @property
    def nbytes(self) -> int:
        """The memory that the model holds."""
        return self._state.nbytes if self._state else 0

    def configure(self, **changes: Any) -> None:
        """Change settings. What was learned stays, unless the executor or precision changes."""
        settings = self.settings.changed(**changes)
        executor = _choose(settings)
        if (executor, _precision(settings.precision, executor)) != (self.executor, self.precision):
            self._state, self._frames = None, 0
        self.settings, self.executor = settings, executor

    def reset(self) -> None:
        """Forget the background; the next frame starts a new one."""
        self._frames = 0

    def apply(self, frame: Image, learning_rate: float | None = None) -> Image:
        """Learn from `frame` and return its mask: 0 background, 255 foreground, or shadow.

        `learning_rate` stands in for the setting of that name, for this frame only.
        """
        frame = as_frame(frame)
        rate = self.settings.learning_rate
        if learning_rate is not None:
            rate = _LEARNING_RATE.check("learning_rate", learning_rate)
        if self._state is None or frame.shape != self._shape:
            self._state = None  # free the old model first
            build = _EXECUTORS[setting_for(self.executor)]
            self._state = build(frame.shape, self.precision)
            self._shape, self._frames = frame.shape, 0
        elif self._frames == 0 or rate >= 1:
            self._state.clear()
            self._frames = 0
        self._frames += 1
        if rate < 0 or self._frames == 1:
            rate = 1 / min(2 * self._frames, self.settings.history)
        return self._state.update(frame, frame_constants(self.settings, rate, self._frames))

    def background(self) -> Image:
        """The scene without its moving objects, in the frames' own format."""
        if self._state is None or self._frames == 0:
            raise FrameError("there is no background before the first frame")
        return self._state.background(self.settings.background_ratio)


def frame_constants(settings: MixtureSettings, rate: float, frames: int) -> Constants:
    """For the frame that makes `frames` since the model began."""
    return Constants(
        rate=np.float32(rate),
        variance_threshold=np.float32(settings.variance_threshold),
        match_threshold=np.float32(settings.match_threshold),
        background_ratio=np.float32(settings.background_ratio),
        initial_variance=np.float32(settings.initial_variance),
        min_variance=np.float32(settings.min_variance),
        max_variance=np.float32(settings.max_variance),
        shadow_threshold=np.float32(settings.shadow_threshold),
        shadow_value=np.float32(settings.shadow_value),
        dither=np.float32(frames * _DITHER_STEP % _DITHER_LEVELS / _DITHER_LEVELS),
        detect_shadows=settings.detect_shadows,
    )


_LEARNING_RATE = MixtureSettings.declarations()["learning_rate"]


def _precision(requested: int, executor: str) -> int:
    return requested or (16 if executor in KV260_EXECUTORS else 32)


def _choose(settings: MixtureSettings) -> str:
    def verify(executor: str) -> None:
        _verify(executor, _precision(settings.precision, executor))

    unable = KV260_EXECUTORS if settings.precision == 32 else ()
    if settings.executor in unable:
        raise SettingError(
            f"the mixture on {settings.executor} has 16 bits, not 32: "
            "set precision to 16, or executor to cpu"
        )
    able = [name for name in _EXECUTORS if name not in unable]
    return choose_executor(settings.executor, able, _ALGORITHM, prepare=verify)


@functools.cache
def _verify(executor: str, precision: int) -> None:
    def run(name: str) -> dict[str, Image]:
        masks, backgrounds = [], []
        for shape in ((3, 11, 3), (3, 11)):
            state = _EXECUTORS[setting_for(name)](shape, precision)
            for count, frame in enumerate(_trial_frames(shape), 1):
                masks.append(state.update(frame, frame_constants(MixtureSettings(), 0.05, count)))
            backgrounds.append(state.background(0.9).ravel())
        return {"masks": np.array(masks), "background": np.concatenate(backgrounds)}

    # Processors fuse different multiplications and additions, which can tip a close call.
    tolerances = {"masks": Tolerance(outliers=0.005), "background": Tolerance(1, outliers=0.01)}
    check_against_cpu(_ALGORITHM, executor, run, tolerances)


def _trial_frames(shape: tuple[int, ...]) -> list[Image]:
    """A noisy scene, its shadow, and enough other scenes to use every Gaussian."""
    rng = np.random.default_rng(0)
    scene, *others = rng.uniform(60, 240, (6, *shape))
    views = [scene, scene, 0.7 * scene, *others, scene]
    return [np.asarray(view + rng.normal(0, 2, shape), np.uint8) for view in views]
