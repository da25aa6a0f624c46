"""Settings of the map initializer."""

from dataclasses import dataclass

from tiercel.errors import SettingError
from tiercel.executors.choice import EXECUTORS
from tiercel.settings import Settings, setting

MOST_FEATURES = 20_000


@dataclass(frozen=True)
class InitializerSettings(Settings):
    """One set of defaults serves all cameras. Pixels are those of the image that is worked on."""

    executor: str = setting("auto", "Where the heavy steps run.", choices=EXECUTORS, live=False)
    max_megapixels: float = setting(
        1.0, "A larger frame is halved until it has no more than this.", within=(0.05, 16)
    )
    features: int = setting(1500, "Most features taken from a frame.", within=(100, MOST_FEATURES))
    corner_threshold: int = setting(
        4, "Least contrast of a FAST corner in the smoothed image.", within=(1, 254)
    )
    search_radius: int = setting(
        100, "Pixels from its last place within which a feature is sought.", within=(4, 8192)
    )
    min_matches: int = setting(
        60, "Fewest features, matches and map points to work with.", within=(16, 10_000)
    )
    tolerance: float = setting(
        2.0, "Reprojection error in pixels at which a match counts for nothing.", within=(0.1, 20)
    )
    max_samples: int = setting(
        512, "Most RANSAC samples; fewer are drawn if few matches are wrong.", within=(64, 16_384)
    )
    seed: int = setting(0, "Seed of the RANSAC samples.", within=(0, 2**31 - 1))
    min_parallax: float = setting(
        1.0, "Degrees of parallax that a quarter of the matches need.", within=(0, 45)
    )
    max_uncertainty: float = setting(
        2.0,
        "Largest uncertainty of the direction of travel, in degrees; "
        "the rotation's may be a fifth of it.",
        within=(0.01, 90),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_matches > self.features:
            raise SettingError(f"min_matches must be at most features ({self.features})")
