"""Settings of the trackers."""

from dataclasses import dataclass

from tiercel.executors.choice import EXECUTORS
from tiercel.settings import Settings, setting


@dataclass(frozen=True)
class TrackerSettings(Settings):
    """What both trackers have. One set of defaults serves all targets, in colour and grey."""

    executor: str = setting("auto", "Where the heavy steps run.", choices=EXECUTORS, live=False)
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


@dataclass(frozen=True)
class KcfSettings(TrackerSettings):
    """Those of the KCF tracker."""

    preset: str = setting(
        "default",
        "published is plain KCF with DSST's 33 scales: no colour, rotation or occlusion handling.",
        choices=("default", "published"),
    )


@dataclass(frozen=True)
class SiamRpnSettings(TrackerSettings):
    """Those of the SiamRPN++ tracker."""

    model: str = setting(
        "", "A file made by `tiercel model`. If empty, the bundled model.", live=False
    )
    dpu_folder: str = setting(
        "", "For kv260: the model's compiled folder, from `tiercel model export-dpu`.", live=False
    )
    arithmetic: str = setting(
        "int8",
        "The network's form on the CPU (cuda runs float16). dpu is the KV260's integers, slowly.",
        choices=("int8", "float", "dpu"),
        live=False,
    )
    fusion: bool = setting(
        True, "Let a correlation filter help place the box. Without, it only checks confidence."
    )
