"""The constants behind each preset."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """One way in which a target's shape can change, and the filter that follows it."""

    step: tuple[float, float, float]  # between samples: log of width, log of height, radians
    samples: int  # odd, so that one is the current shape
    label_sigma: float = 0.8  # in samples
    cells: int = 48  # in each sample
    centring: float = 0.0  # share of the samples' mean that is removed: it resists any change


@dataclass(frozen=True)
class Preset:
    """All that the settings leave fixed."""

    scale: Axis
    other_axes: tuple[Axis, ...]  # these take turns, one on each frame
    cells: int  # in the search window, whatever the target's size
    even_padding: bool  # pad both sides by their mean, so that a thin target has room to move
    label_sigma: float  # times the target's mean side
    brightness: float  # weight of the channel beside FHOG's 31
    colour_weight: float  # of the colour score, beside the filter's response
    distance_penalty: float  # on a peak far from the expected place
    momentum: float  # share of the target's velocity by which the window leads it
    second_look: bool  # centre the window again on a target found well off its middle
    wary: bool  # let confidence hold back learning and resizing, and decide the state


PRESETS = {
    "default": Preset(
        scale=Axis((0.05, 0.05, 0.0), samples=11, centring=0.7),
        other_axes=(Axis((0.04, -0.04, 0.0), samples=9), Axis((0.0, 0.0, 0.1), samples=9)),
        cells=576,
        even_padding=True,
        label_sigma=0.11,
        brightness=1.0,
        colour_weight=0.65,
        distance_penalty=0.07,
        momentum=0.7,
        second_look=True,
        wary=True,
    ),
    "published": Preset(
        scale=Axis((0.0198, 0.0198, 0.0), samples=33, label_sigma=1.436, cells=32),
        other_axes=(),
        cells=1024,
        even_padding=False,
        label_sigma=0.1,
        brightness=0.0,
        colour_weight=0.0,
        distance_penalty=0.0,
        momentum=0.0,
        second_look=False,
        wary=False,
    ),
}
