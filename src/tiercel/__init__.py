"""Real-time perception for ROS 2, usable as a plain library."""

from importlib import import_module
from typing import TYPE_CHECKING

from tiercel.box import Box
from tiercel.errors import (
    BoxError,
    DeviceError,
    ExecutorError,
    FrameError,
    OutputError,
    SettingError,
    SourceError,
    TiercelError,
)

if TYPE_CHECKING:
    from tiercel.detection.detector import Detector
    from tiercel.detection.result import Detection
    from tiercel.detection.settings import DetectorSettings
    from tiercel.executors.threads import set_threads
    from tiercel.foreground.mixture import GaussianMixture
    from tiercel.foreground.scene_state import SceneState
    from tiercel.foreground.segmenter import ForegroundSegmenter, Segmentation
    from tiercel.foreground.settings import MixtureSettings, SegmenterSettings
    from tiercel.frames.calibration import Camera
    from tiercel.initialization.attempt import Attempt, Map, Reason
    from tiercel.initialization.initializer import MapInitializer
    from tiercel.initialization.settings import InitializerSettings
    from tiercel.tracking.base import update_trackers
    from tiercel.tracking.kcf import KcfTracker
    from tiercel.tracking.settings import KcfSettings, SiamRpnSettings
    from tiercel.tracking.siamrpn import SiamRpnTracker
    from tiercel.tracking.track import Track, TrackState

__version__ = "0.1.0"

__all__ = [
    "Attempt",
    "Box",
    "BoxError",
    "Camera",
    "Detection",
    "Detector",
    "DetectorSettings",
    "DeviceError",
    "ExecutorError",
    "ForegroundSegmenter",
    "FrameError",
    "GaussianMixture",
    "InitializerSettings",
    "KcfSettings",
    "KcfTracker",
    "Map",
    "MapInitializer",
    "MixtureSettings",
    "OutputError",
    "Reason",
    "SceneState",
    "Segmentation",
    "SegmenterSettings",
    "SettingError",
    "SiamRpnSettings",
    "SiamRpnTracker",
    "SourceError",
    "TiercelError",
    "Track",
    "TrackState",
    "set_threads",
    "update_trackers",
]

# Loaded on first use, so that `tiercel --help` and launch files do not wait for Numba.
_LAZY_MODULES = {
    "Attempt": "initialization.attempt",
    "Camera": "frames.calibration",
    "Detection": "detection.result",
    "Detector": "detection.detector",
    "DetectorSettings": "detection.settings",
    "ForegroundSegmenter": "foreground.segmenter",
    "GaussianMixture": "foreground.mixture",
    "InitializerSettings": "initialization.settings",
    "KcfSettings": "tracking.settings",
    "KcfTracker": "tracking.kcf",
    "Map": "initialization.attempt",
    "MapInitializer": "initialization.initializer",
    "MixtureSettings": "foreground.settings",
    "Reason": "initialization.attempt",
    "SceneState": "foreground.scene_state",
    "Segmentation": "foreground.segmenter",
    "SegmenterSettings": "foreground.settings",
    "SiamRpnSettings": "tracking.settings",
    "SiamRpnTracker": "tracking.siamrpn",
    "Track": "tracking.track",
    "TrackState": "tracking.track",
    "set_threads": "executors.threads",
    "update_trackers": "tracking.base",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'tiercel' has no attribute {name!r}")
    return getattr(import_module(f"tiercel.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
