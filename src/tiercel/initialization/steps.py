"""The heavy steps of the map initializer, which an executor supplies."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tiercel.initialization.features import Features
from tiercel.initialization.rules import Floats

NO_DISTANCE = 511  # more than any two descriptors differ by


class Steps(Protocol):
    """An executor. Results belong to the caller."""

    def normalize(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Centre each row of `points`, and divide it by its mean absolute deviation.

        The four rows are x and y in one frame and in the other. Returns the new rows, and the mean
        and the scale of each: new = (old - mean) * scale.
        """

    def nearest(
        self,
        descriptors: NDArray[np.uint64],
        expected: NDArray[np.int32],
        features: Features,
        radius: int,
    ) -> NDArray[np.int32]:
        """Compare each descriptor with the features up to `radius` in x and y from `expected`.

        Returns three rows: the index of the nearest (the first of equals), its Hamming distance and
        that of the second nearest. `NO_DISTANCE` stands for a feature that is not there.
        """

    def score(self, kind: int, models: Floats, pairs: Floats, tolerance: float) -> Floats:
        """For each model, the sum of `rules.support` times the vote, over all pairs."""

    def score_each(
        self, groups: Sequence[tuple[int, Floats]], pairs: Floats, tolerance: float
    ) -> list[Floats]:
        """`score` for each kind and its models, which an accelerator does at once."""
