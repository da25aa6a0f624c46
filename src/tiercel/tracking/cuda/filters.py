"""The filters on a GPU. Their arrays stay there, and each step is a job in the batch's queue."""

import itertools
import math
import types
import weakref
from collections.abc import Awaitable, Generator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tiercel.tracking.batch import Batch
from tiercel.tracking.colour_model import box_means
from tiercel.tracking.colours import BINS
from tiercel.tracking.cuda.device import Device
from tiercel.tracking.cuda.job import FIRST_SCRATCH, JOB, PAGE, Part, Sizes, Task
from tiercel.tracking.cuda.memory import pages_for
from tiercel.tracking.fhog import TEXTURE, heading_directions
from tiercel.tracking.fourier import transform_matrices
from tiercel.tracking.pose import Pose
from tiercel.tracking.position_filter import PositionFilter
from tiercel.tracking.presets import Axis, Preset
from tiercel.tracking.shape_filter import ShapeFilter
from tiercel.tracking.steps import CELL, CHANNELS, Layout

_NOWHERE = Pose(0, 0, 0, 0)
_LINE = 32  # floats in a cache line, on which each part starts
_HEADER = math.ceil(len(Part) / _LINE) * _LINE
_CHANNELS_A_STRAND, _MOST_STRANDS = 4, 64


class CudaFilters:
    """The executor."""

    def __init__(self) -> None:
        self._device = Device()

    def position(self, preset: Preset, pose: Pose) -> "CudaPositionFilter":
        return CudaPositionFilter(self._device, preset, pose)

    def shape(self, axis: Axis, pose: Pose) -> "CudaShapeFilter":
        return CudaShapeFilter(self._device, axis, pose)


class CudaPositionFilter(PositionFilter):
    """Each glance borrows scratch of its own, so all of them are in one launch."""

    def __init__(self, device: Device, preset: Preset, pose: Pose) -> None:
        super().__init__(preset, pose)
        (across, down), shares = transform_matrices(self._layout), self._fourier.shares
        tables: dict[Part, ArrayLike] = {
            Part.TAPER: self._taper,
            Part.ACROSS: across,
            Part.DOWN: down,
            Part.UP: down.T,
            Part.BACK: across.T * np.tile(shares, 2),
            Part.SHARES: shares,
            Part.LABEL: np.stack([self._label.real, self._label.imag], axis=1),
            Part.KERNEL_SCALE: self._kernel_scale,
            Part.PRIOR: self._prior,
            Part.DISTANCES: self._squared_distances,
            Part.COLOUR_WEIGHT: self._colour_weight,
            Part.BOX_DOWN: box_means(self._grid[0], self._size[0]),
            Part.BOX_ACROSS: box_means(self._grid[1], self._size[1]),
        }
        self._resident = _Resident(device, self._layout, tables)

    @property
    def nbytes(self) -> int:
        return self._resident.nbytes

    def centre_on(self, batch: Batch, pose: Pose) -> None:
        self._resident.tell(batch, Task.CENTRE, self.window(pose), 0.0)

    def learn(self, batch: Batch, rate: float) -> None:
        self._resident.tell(batch, Task.LEARN_POSITION, _NOWHERE, rate)

    def learn_colours(self, batch: Batch, rate: float) -> None:
        self._resident.tell(batch, Task.LEARN_COLOURS, _NOWHERE, rate)

    def _peak(
        self, batch: Batch, window: Pose, within: float, glance: bool
    ) -> Awaitable[Sequence[float]]:
        return self._resident.ask(batch, Task.LOCATE, window, within, glance)


class CudaShapeFilter(ShapeFilter):
    """The device keeps the shift that it measured, and learns by that."""

    def __init__(self, device: Device, axis: Axis, pose: Pose) -> None:
        super().__init__(axis, pose)
        tables: dict[Part, ArrayLike] = {
            Part.TAPER: self._taper,
            Part.ACROSS: transform_matrices(self._layout)[0],
            Part.BACK: self._fourier.back.T,
            Part.SHARES: 0.0,
            Part.LABEL: self._label.view(np.float32),
        }
        self._resident = _Resident(device, self._layout, tables)

    @property
    def nbytes(self) -> int:
        return self._resident.nbytes

    def _peak(self, batch: Batch, pose: Pose) -> Awaitable[Sequence[float]]:
        return self._resident.ask(batch, Task.MEASURE, pose, 0.0, False)

    def _sample(self, batch: Batch, pose: Pose) -> None:
        self._resident.tell(batch, Task.CENTRE, pose, 0.0)

    def _blend(self, batch: Batch, rate: float) -> None:
        self._resident.tell(batch, Task.LEARN_SHAPE, _NOWHERE, rate)


class _Resident:
    """One filter's place on the device, which is given back when the filter is dropped."""

    def __init__(self, device: Device, layout: Layout, own: Mapping[Part, ArrayLike]) -> None:
        sizes = _sizes(layout)
        tables: dict[Part, ArrayLike] = {
            Part.SIZES: sizes,
            Part.WARPS: layout.warps or (1, 1, 0),
            Part.DIRECTIONS: heading_directions(),
            Part.BRIGHTNESS: layout.brightness,
            **own,
        }
        lengths = _lengths(sizes) | {part: np.size(table) for part, table in tables.items()}
        rounded = [math.ceil(lengths.get(part, 0) / _LINE) * _LINE for part in Part]
        *kept, kept_end = itertools.accumulate(rounded[:FIRST_SCRATCH], initial=_HEADER)
        *scratch, scratch_end = itertools.accumulate(rounded[FIRST_SCRATCH:], initial=0)
        contents = np.zeros(kept_end, np.float32)
        contents[: len(Part)] = kept + scratch
        for part, table in tables.items():
            contents[kept[part] : kept[part] + lengths[part]] = np.ravel(table)

        self._device, self._scratch_pages = device, pages_for(scratch_end)
        pages = pages_for(kept_end) + self._scratch_pages
        self._first, self.nbytes = device.take(pages, contents), pages * PAGE * contents.itemsize
        self._scratch = self._first + pages_for(kept_end)
        weakref.finalize(self, device.release, self._first, pages)

    def tell(self, batch: Batch, task: Task, pose: Pose, amount: float) -> None:
        wave = batch.queue(self._device).wave_for(self)
        wave.append(JOB.pack(task, self._first, self._scratch, *pose, amount))

    @types.coroutine
    def ask(
        self, batch: Batch, task: Task, pose: Pose, amount: float, aside: bool
    ) -> Generator[None, None, Sequence[float]]:
        """Pause until the job has run. One that is `aside` leaves the filter's sample alone."""
        queue = batch.queue(self._device)
        scratch = queue.borrow(self._scratch_pages) if aside else self._scratch
        wave = queue.wave_for(self, changes=not aside)
        ticket = len(wave)
        wave.append(JOB.pack(task, self._first, scratch, *pose, amount))
        yield
        results: Sequence[float] = wave[ticket]
        return results


def _sizes(layout: Layout) -> Sizes:
    rows, columns, patches = layout.rows, layout.columns, len(layout.warps) or 1
    if layout.warps:
        bands, half, depth = patches // 2 + 1, 1, rows * columns * CHANNELS
    else:
        bands, half, depth = rows, columns // 2 + 1, CHANNELS
    strands = min(depth // _CHANNELS_A_STRAND, _MOST_STRANDS)
    return Sizes(rows, columns, patches, bands, half, depth, strands)


def _lengths(sizes: Sizes) -> dict[Part, int]:
    """Of the parts that the host does not fill."""
    rows, columns, patches, bands, half, depth, strands = sizes
    cells, spectrum = patches * rows * columns, 2 * bands * half
    common = {
        Part.TEMPLATE: spectrum * depth,
        Part.TEMPLATE_ENERGY: bands,
        Part.PATCHES: 3 * cells * CELL**2,
        Part.MAGNITUDES: cells * CELL**2,
        Part.HEADINGS: cells * CELL**2,
        Part.VOTES: cells * TEXTURE,
        Part.NORMS: patches * (rows + 1) * (columns + 1),
        Part.FEATURES: cells * CHANNELS,
        Part.SAMPLE: spectrum * depth,
        Part.SUMS: 3 * bands * half * strands,
        Part.CROSS: spectrum,
        Part.POWER: spectrum,
        Part.ENERGY: bands,
        Part.SPECTRUM: spectrum,
        Part.SHIFT: 2,
    }
    if patches > 1:
        return common | {Part.LEARNED_POWER: bands, Part.PLANE: patches}
    return common | {
        Part.WEIGHTS: spectrum,
        Part.HISTOGRAMS: 2 * BINS,
        Part.HALFWAY: spectrum * depth,
        Part.PLANE: cells,
        Part.LIKELIHOOD: 2 * cells,
        Part.COLOUR_SCORES: 2 * cells,
        Part.COUNTS: 2 * BINS,
        Part.BEST: rows,
    }
