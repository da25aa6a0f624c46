"""Settings of the KCF tracker."""

from dataclasses import dataclass

from tiercel.executors.choice import EXECUTORS
from tiercel.settings import Settings, setting


@dataclass(frozen=True)
class KcfSettings(Settings):
    """One set of defaults serves all targets, in colour and grey."""

    executor: str = setting("auto", "Where the heavy steps run.", choices=EXECUTORS, live=False)
    preset: str = setting(
        "default",
        "published is plain KCF with DSST's 33 scales: no colour, rotation or occlusion handling.",
        choices=("default", "published"),
    )
    learning_rate: float = setting(
        0.02, "Weight of each new frame in the target's appearance.", within=(0, 1)
    )
    min_confidence: float = setting(
        0.35, "Below this confidence the target counts as out of sight.", within=(0, 1)
    )
    recovery_confidence: float = setting(
        0.45, "Confidence that a target out of sight needs to be tracked again.", within=(0, 1)
    )
    occluded_frames: int = setting(
        60, "Frames out of sight after which an occluded target is lost.", within=(0, 100_000)
    )
    search_windows: int = setting(
        2, "Further places searched on each frame for a target out of sight.", within=(0, 64)
    )
