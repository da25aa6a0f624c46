"""The heavy steps of one filter whose small arrays stay on the CPU."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tiercel.tracking.pose import Pose

Floats = NDArray[np.float32]
Spectrum = NDArray[np.complex64]

CELL = 4  # patch pixels along a side of a feature cell
CHANNELS = 32  # FHOG's 31, and brightness
COLOUR_BITS = 4  # for each of blue, green and red in a histogram's bin


class Layout(NamedTuple):
    """The patches that a filter looks at.

    With no `warps` there is one, and its spectrum is over rows and columns of cells. Otherwise
    there is one for each (wider, taller, turn), and the spectrum is over the patches, under a Hann
    window.
    """

    rows: int
    columns: int
    warps: tuple[tuple[float, float, float], ...] = ()
    brightness: float = 0.0  # weight of the last channel
    centring: float = 0.0  # share of the warps' mean features that is removed from each


class Template(Protocol):
    """The learned features of one filter and those of its latest sample, both as spectra.

    Results are summed over channels, hold the non-negative frequencies of the last axis, and
    are valid until the next call.
    """

    @property
    def nbytes(self) -> int: ...

    def sample(self, pixels: Any, pose: Pose, taper: Floats) -> tuple[Spectrum, Floats]:
        """Describe `pose`, cells weighted by `taper`: its product with the template, its power."""

    def learn(self, phase: Spectrum, rate: float) -> Floats:
        """Blend in the sample, shifted by `phase`; return the template's power."""

    def count_colours(self, weights: Floats, histograms: Floats, rate: float) -> None:
        """Blend the sample's colours into two histograms, by two weights for each cell."""

    def colour_likelihood(self, histograms: Floats) -> Floats:
        """For each cell of the sample, how far its colours belong to the first histogram."""
