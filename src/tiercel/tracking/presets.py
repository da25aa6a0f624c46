"""The constants behind each preset."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """One way in which a target's shape can change, and the filter that follows it."""

    step: tuple[float, float, float]  # between samples: log of width, log of height, radians
    samples: int  # odd, so that one is the current shape
    label_sigma: float  # in samples
    cells: int = 32  # in each sample
    context: float = 1.0  # a sample's size, over the target's
    gain: float = 1.0  # share of the measured change that is applied
    learning: float = 1.25  # times the learning rate


@dataclass(frozen=True)
class Preset:
    """All that the settings leave fixed."""

    axes: tuple[Axis, ...]
    cells: int = 784  # in the search window, whatever the target's size
    padding: float = 1.5  # the window exceeds the target by this many times its size
    even_padding: float = 1.0  # 0 pads each side by its own length, 1 both by their mean
    label_sigma: float = 0.1  # times the target's mean side
    kernel_sigma: float = 0.5
    regularisation: float = 1e-4
    focus: float = 1.0
    look: float = 1.0
    brightness: float = 0.5
    colour_weight: float = 0.3
    colour_learning: float = 2.0
    inner: float = 0.8
    prior: float = 0.0
    momentum: float = 0.5
    usual_rate: float = 0.05
    colour_conf: float = 0.0
    sure: float = 0.0
    shape_sure: float = 0.0
    early: float = 0.0
    early_n: float = 5.0
    usual_cap: float = 1.0
    colour_cap: float = 1.0
    recovers: bool = True


PRESETS = {
    "default": Preset(
        axes=(
            Axis((0.04, 0.04, 0.0), samples=11, label_sigma=0.8),
            Axis((0.04, -0.04, 0.0), samples=9, label_sigma=0.8),
            Axis((0.0, 0.0, 0.1), samples=9, label_sigma=0.8),
        ),
    ),
    "published": Preset(
        axes=(Axis((0.0198, 0.0198, 0.0), samples=33, label_sigma=1.436),),
        even_padding=0.0,
        brightness=0.0,
        colour_weight=0.0,
        momentum=0.0,
        recovers=False,
    ),
}
