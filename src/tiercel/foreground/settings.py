"""Settings of the mixture model and of the segmenter built on it."""

from dataclasses import dataclass
from typing import TypeVar

from tiercel.box import Box, boxes_in_setting
from tiercel.errors import SettingError
from tiercel.executors.choice import EXECUTORS
from tiercel.settings import Settings, setting

T = TypeVar("T")


@dataclass(frozen=True)
class MixtureSettings(Settings):
    """The defaults are those of OpenCV's MOG2."""

    executor: str = setting("auto", "Where the heavy steps run.", choices=EXECUTORS, live=False)
    precision: int = setting(
        0,
        "Bits for each number in the model. 16 halves its memory; 0 is 32, but 16 on the KV260.",
        choices=(0, 16, 32),
        live=False,
    )
    history: int = setting(
        500, "Frames that the automatic learning rate remembers.", within=(1, 100_000)
    )
    learning_rate: float = setting(
        -1.0,
        "Weight of each new frame: negative is automatic, 0 freezes the model.",
        within=(-1, 1),
    )
    variance_threshold: float = setting(
        16.0,
        "Squared distance from the background, in variances, that makes a pixel foreground.",
        within=(0.1, 10_000),
    )
    match_threshold: float = setting(
        9.0,
        "Squared distance, in variances, beyond which a pixel starts a new Gaussian.",
        within=(0.1, 10_000),
    )
    background_ratio: float = setting(
        0.9, "Share of a pixel's recent past that counts as its background.", within=(0.01, 1)
    )
    initial_variance: float = setting(15.0, "Variance of a new Gaussian.", within=(0.1, 255))
    min_variance: float = setting(4.0, "Least variance of a Gaussian.", within=(0.1, 255))
    max_variance: float = setting(75.0, "Greatest variance of a Gaussian.", within=(0.1, 255))
    detect_shadows: bool = setting(True, "Tell shadows from objects.")
    shadow_threshold: float = setting(
        0.5, "A shadow keeps at least this share of the background's brightness.", within=(0, 1)
    )
    shadow_value: int = setting(127, "Value of shadows in the mask.", within=(0, 255))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_variance > self.max_variance:
            raise SettingError(
                f"min_variance ({self.min_variance:g}) is above "
                f"max_variance ({self.max_variance:g})"
            )


def _mixture_setting(name: str, default: T) -> T:
    """The mixture's setting of that name, with the segmenter's default."""
    shared = MixtureSettings.declarations()[name]
    within = None if shared.low is None or shared.high is None else (shared.low, shared.high)
    return setting(default, shared.help, within=within, choices=shared.choices, live=shared.live)


@dataclass(frozen=True)
class SegmenterSettings(Settings):
    """One set of defaults serves indoor and outdoor scenes, colour and grey."""

    executor: str = _mixture_setting("executor", MixtureSettings.executor)
    precision: int = _mixture_setting("precision", 16)
    history: int = _mixture_setting("history", MixtureSettings.history)
    learning_rate: float = _mixture_setting("learning_rate", MixtureSettings.learning_rate)
    variance_threshold: float = _mixture_setting(
        "variance_threshold", MixtureSettings.variance_threshold
    )
    detect_shadows: bool = _mixture_setting("detect_shadows", MixtureSettings.detect_shadows)
    shadow_threshold: float = _mixture_setting("shadow_threshold", 0.6)
    downscale: int = setting(
        0,
        "Work on frames this many times smaller on each side; 0 reduces only those over 0.8 MP.",
        within=(0, 16),
    )
    min_area: int = setting(
        20, "Blobs of fewer frame pixels than this are dropped.", within=(0, 10_000_000)
    )
    ignore_mask: str = setting(
        "", "Path of an image whose non-zero pixels are ignored; it is scaled to the frame."
    )
    ignore_boxes: str = setting("", "Ignored rectangles in frame pixels: x,y,w,h; x,y,w,h")
    detect_lighting: bool = setting(True, "Flag a change of lighting and relearn at once.")
    detect_camera_motion: bool = setting(True, "Flag a moving camera and relearn when it rests.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.ignored_boxes()

    def ignored_boxes(self) -> list[Box]:
        return boxes_in_setting("ignore_boxes", self.ignore_boxes)
