"""Print docs/settings.md from the declared settings."""

from tiercel.foreground.settings import MixtureSettings, SegmenterSettings
from tiercel.pipeline.node_settings import (
    IntakeSettings,
    OverlaySettings,
    ProcessSettings,
    SourceSettings,
    TargetSettings,
)
from tiercel.settings import Declaration, Settings
from tiercel.tracking.settings import KcfSettings

_SECTIONS: dict[str, type[Settings]] = {
    "Segmenter: `ForegroundSegmenter`, `tiercel segment` and the `foreground` node": (
        SegmenterSettings
    ),
    "KCF: `KcfTracker`, `tiercel track` and the `tracker` node": KcfSettings,
    "Targets: the `tracker` node": TargetSettings,
    "Drawing: the `overlay` node": OverlaySettings,
    "Input: every node but `source`": IntakeSettings,
    "Playback: the `source` node": SourceSettings,
    "Process: every node": ProcessSettings,
    "Mixture: `GaussianMixture`": MixtureSettings,
}

_INTRODUCTION = """\
# Settings

`make docs` writes this page. Each name is a keyword in the library, a parameter of a node and, with
hyphens, an option of a command. A node takes changes while it runs, except to the names marked †:
those change only while it is unconfigured.
"""


def reference_page() -> str:
    lines = [_INTRODUCTION]
    for title, settings in _SECTIONS.items():
        lines += [f"## {title}\n", "| Name | Default | Values | Meaning |", "|---|---|---|---|"]
        lines += [_row(name, each) for name, each in settings.declarations().items()]
        lines.append("")
    return "\n".join(lines)


def _row(name: str, declaration: Declaration) -> str:
    default = "" if declaration.default == "" else f"`{str(declaration.default).lower()}`"
    mark = "" if declaration.live else " †"
    return f"| `{name}`{mark} | {default} | {declaration.allowed} | {declaration.help} |"


if __name__ == "__main__":
    print(reference_page(), end="")
