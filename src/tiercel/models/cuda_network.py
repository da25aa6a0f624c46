"""Run a model file's network on a GPU, for many targets at once, from captured CUDA graphs."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from tiercel.errors import DeviceError
from tiercel.executors.cuda_device import device_fault
from tiercel.models.cuda_torch import open_torch
from tiercel.models.errors import one_line
from tiercel.models.model import Array, Model
from tiercel.models.torch_layers import half_precision

# A graph has one batch size. A search runs the least that holds its targets.
BUCKETS = 1, 2, 4, 8, 16
_PURPOSE = "SiamRPN++ tracking"
_RUNS_BEFORE_CAPTURE = 2  # cuDNN chooses and loads its kernels on a shape's first run


class CudaNetwork:
    """Holds nothing of any target. Call it, and make its tensors, inside `working()`."""

    precision = "float16"

    def __init__(self, model: Model) -> None:
        self.name, self.constants, self.map_size = model.name, model.constants, model.map_size
        self._device = torch.device(open_torch())
        self._on_gpu = self._device.type == "cuda"
        self._lock, self._stream = threading.Lock(), None
        if self._on_gpu:
            with _faults():
                self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        most, side = BUCKETS[-1], self.constants.search_size
        maps = 6 * len(self.constants.anchors), self.map_size, self.map_size
        with self.working():
            self._layers = half_precision(model, self._device)
            # The graphs read and write these, so none keeps a result in the memory that they share.
            self._patches = torch.zeros(most, side, side, 3, dtype=torch.uint8, device=self._device)
            self._kernels = torch.zeros(most, self._layers.kernel_size, device=self._device)
            self._maps = torch.zeros(most, *maps, device=self._device)
            pool = torch.cuda.graph_pool_handle() if self._on_gpu else None
            self._runs = {count: self._captured(count, pool) for count in reversed(BUCKETS)}

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """One thread at a time, on the network's own stream. A failure becomes `DeviceError`."""
        with self._lock, _faults(), torch.no_grad(), torch.cuda.stream(self._stream):
            yield

    def upload(self, array: Array) -> Tensor:
        """A packed copy on the device, without waiting for it."""
        # PyTorch reuses pinned memory, and only after the copy from it has ended.
        dtype = getattr(torch, array.dtype.name)
        staged = torch.empty(array.shape, dtype=dtype, pin_memory=self._on_gpu)
        np.copyto(staged.numpy(), array)
        return staged.to(self._device, non_blocking=True)

    def template(self, patch: Tensor) -> Tensor:
        """Everything that depends only on a target's first look. It stays on the device."""
        return self._layers.template(patch[None])[0]

    def search(self, patches: Tensor, kernels: Sequence[Tensor]) -> list[tuple[Array, Array]]:
        """The raw `cls` and `loc` maps of each patch, for up to the largest bucket of them."""
        count, cls_channels = len(kernels), 2 * len(self.constants.anchors)
        self._patches[:count] = patches
        torch.stack(list(kernels), out=self._kernels[:count])
        self._runs[next(bucket for bucket in BUCKETS if bucket >= count)]()
        maps = self._maps[:count].to("cpu", copy=True).numpy()
        if not np.isfinite(maps).all():
            raise DeviceError("the network overflowed half precision: set executor to cpu")
        return [(each[:cls_channels], each[cls_channels:]) for each in maps]

    def _captured(self, count: int, pool: object) -> Callable[[], None]:
        layers, maps = self._layers, self._maps[:count]
        patches, kernels = self._patches[:count], self._kernels[:count]

        def run() -> None:
            maps.copy_(layers.search(patches, kernels))

        if not self._on_gpu:
            return run
        for _ in range(_RUNS_BEFORE_CAPTURE):
            run()
        graph = torch.cuda.CUDAGraph()
        # Other nodes of the process may be using the GPU meanwhile.
        with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):  # type: ignore[arg-type]
            run()
        graph.replay()  # the first replay also sends the graph to the device
        return graph.replay


@contextlib.contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise DeviceError(
            f"{_PURPOSE} ran out of GPU memory ({one_line(error)}): use a smaller model, or end "
            "other programs that use the GPU"
        ) from error
    except RuntimeError as error:
        raise device_fault(_PURPOSE, error) from error
