"""How far a replay's results may be from a reference's."""

from dataclasses import dataclass

from tiercel.settings import Settings, setting


@dataclass(frozen=True)
class Tolerances(Settings):
    """Whole numbers, such as ids, states and counts, and text must be equal."""

    tolerance: float = setting(
        0.001, "How far a real number may differ, in its own unit.", within=(0, 1e9)
    )
    mask_tolerance: float = setting(
        0.0001, "The share of an image's values that may differ.", within=(0, 1)
    )
    ignore: str = setting(
        "", "Topics and field names that are not compared: /initializer/points,confidence"
    )
