"""Write the reference pages, from the declared settings and topics, into a folder."""

import sys
from pathlib import Path

from tiercel.detection.settings import DetectorSettings
from tiercel.foreground.settings import MixtureSettings, SegmenterSettings
from tiercel.initialization.settings import InitializerSettings
from tiercel.pipeline.cameras.settings import ChannelSettings, SchedulerSettings
from tiercel.pipeline.node_settings import (
    CameraSettings,
    IntakeSettings,
    MapSettings,
    OverlaySettings,
    ProcessSettings,
    RequestSettings,
    SiteSettings,
    SourceSettings,
    TargetSettings,
)
from tiercel.pipeline.node_topics import NODE_PORTS, SHARED_PORTS
from tiercel.pipeline.tracker_choice import TrackerChoice
from tiercel.settings import Declaration, Settings
from tiercel.tracking.settings import KcfSettings, SiamRpnSettings, TrackerSettings

_SECTIONS: dict[str, type[Settings]] = {
    "Segmenter: `ForegroundSegmenter`, `tiercel segment` and the `foreground` node": (
        SegmenterSettings
    ),
    "Choice of tracker: `tiercel track` and the `tracker` node": TrackerChoice,
    "Both trackers": TrackerSettings,
    "KCF: `KcfTracker`, beyond those": KcfSettings,
    "SiamRPN++: `SiamRpnTracker`, beyond those": SiamRpnSettings,
    "Targets: the `tracker` node": TargetSettings,
    "Initializer: `MapInitializer`, `tiercel initialize` and the `initializer` node": (
        InitializerSettings
    ),
    "Maps: the `initializer` node": MapSettings,
    "Calibration: the `tracker` and `initializer` nodes": CameraSettings,
    "Detector: `Detector`, `tiercel detect`, and the `scheduler` and `detector` nodes": (
        DetectorSettings
    ),
    "Sharing: `tiercel detect` and the `scheduler` node": SchedulerSettings,
    "Cameras and detectors: the `scheduler` node": SiteSettings,
    "A channel: under `channels.NAME` in the `scheduler` node": ChannelSettings,
    "Requests: the `detector` node": RequestSettings,
    "Drawing: the `overlay` node": OverlaySettings,
    "Input: `foreground`, `tracker`, `initializer` and `overlay`": IntakeSettings,
    "Playback: the `source` node": SourceSettings,
    "Process: every node": ProcessSettings,
    "Mixture: `GaussianMixture`": MixtureSettings,
}

_INTRODUCTION = """\
# Settings

`make docs` writes this page. Each name is a keyword of the classes, a parameter of the nodes and,
with hyphens, an option of the commands that its heading names. A node takes changes while it runs,
except to the names marked †: those change only while it is unconfigured.
"""


_TOPICS_INTRODUCTION = """\
# Topics and services

`make docs` writes this page. A type with no package is one of `tiercel_perception`. Results carry
their frame's header. [Nodes](nodes.md) says how each behaves.
"""


def reference_pages() -> dict[str, str]:
    return {"settings.md": _settings_page(), "topics.md": _topics_page()}


def _topics_page() -> str:
    lines = [_TOPICS_INTRODUCTION]
    for title, ports in {**NODE_PORTS, "Every node (`source` has no timing)": SHARED_PORTS}.items():
        lines += [f"## {title}\n", "| Name | Role | Type | Content |", "|---|---|---|---|"]
        lines += [f"| `{name}` | {role} | `{kind}` | {text} |" for name, role, kind, text in ports]
        lines.append("")
    return "\n".join(lines)


def _settings_page() -> str:
    lines = [_INTRODUCTION]
    for title, settings in _SECTIONS.items():
        lines += [f"## {title}\n", "| Name | Default | Values | Meaning |", "|---|---|---|---|"]
        base = settings.__mro__[1]
        listed = (
            base.declarations() if issubclass(base, Settings) and base in _SECTIONS.values() else {}
        )
        declared = settings.declarations().items()
        lines += [_row(name, each) for name, each in declared if listed.get(name) is not each]
        lines.append("")
    return "\n".join(lines)


def _row(name: str, declaration: Declaration) -> str:
    default = "" if declaration.default == "" else f"`{str(declaration.default).lower()}`"
    mark = "" if declaration.live else " †"
    return f"| `{name}`{mark} | {default} | {declaration.allowed} | {declaration.help} |"


if __name__ == "__main__":
    for name, text in reference_pages().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
