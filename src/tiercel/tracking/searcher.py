"""Cut a target's patch from the frame, and run a Siamese network on them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from tiercel.image import Image
from tiercel.models.model import Array, TrackingConstants
from tiercel.models.runner import Network
from tiercel.tracking.batch import Batch
from tiercel.tracking.crop import Pixels
from tiercel.tracking.patches import greyed, resample

Kernels = Mapping[str, Any]  # arrays, wherever the network keeps them


class Cut(NamedTuple):
    """Where a patch lies."""

    center: tuple[float, float]
    spacing: float  # frame pixels between its own
    fill: Image  # the colour beyond the frame
    greyed: bool = False

    def patch(self, pixels: Pixels, size: int) -> Image:
        patch = resample(pixels, self.center, self.spacing, size, self.fill)
        return greyed(patch) if self.greyed else patch


class NetworkFacts(Protocol):
    """What a tracker must know of its network."""

    name: str
    precision: str
    constants: TrackingConstants
    map_size: int


class Searcher(Protocol):
    """An executor, with one network. All targets and threads may share it."""

    @property
    def network(self) -> NetworkFacts: ...

    def template(self, patch: Image) -> Kernels: ...

    async def search(self, batch: Batch, cut: Cut, kernels: Kernels) -> tuple[Array, Array]:
        """The raw `cls` and `loc` maps."""


class CpuSearcher:
    """Its stages are preprocess, backbone, neck and head."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def template(self, patch: Image) -> Kernels:
        return self.network.template(patch)

    async def search(self, batch: Batch, cut: Cut, kernels: Kernels) -> tuple[Array, Array]:
        patch = cut.patch(batch.pixels, self.network.constants.search_size)
        batch.clock.lap("preprocess")
        return self.network.search(patch, kernels, batch.clock)
