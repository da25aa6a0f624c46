"""KCF on the KV260: the crop core cuts every patch, and the CPU's filters do the rest."""

import functools

import numpy as np

from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.cores import CROP_PLACE_BITS, CROP_WEIGHT_BITS
from tiercel.image import Image
from tiercel.tracking.batch import Batch
from tiercel.tracking.cpu import CpuTemplate
from tiercel.tracking.cpu_filters import CpuPositionFilter, CpuShapeFilter
from tiercel.tracking.crop import Pixels, stride_for
from tiercel.tracking.kv260_crop import Cropper, Order, cropper_of
from tiercel.tracking.pose import Pose
from tiercel.tracking.presets import Axis, Preset
from tiercel.tracking.steps import Layout

_ROUNDING = (0.5 + 0.5j) / (1 << CROP_WEIGHT_BITS)  # the core's weights are cut short


class Kv260Filters:
    """The executor."""

    def __init__(self, executor: str) -> None:
        self._new_template = functools.partial(Kv260Template, cropper_of(open_board(executor)))

    def position(self, preset: Preset, pose: Pose) -> "Kv260PositionFilter":
        return Kv260PositionFilter(self._new_template, preset, pose)

    def shape(self, axis: Axis, pose: Pose) -> "Kv260ShapeFilter":
        return Kv260ShapeFilter(self._new_template, axis, pose)


class Kv260Template(CpuTemplate):
    """A sample takes the patches that were last prepared, or has its own cut at once."""

    def __init__(self, cropper: Cropper, layout: Layout) -> None:
        super().__init__(layout)
        self._cropper = cropper
        self._prepared: Image | None = None

    async def prepare(self, batch: Batch, pose: Pose) -> None:
        self._prepared = await self._cropper.cut_in_batch(batch, self._order(batch.pixels, pose))

    def _cut(self, pixels: Pixels, pose: Pose) -> None:
        patches, self._prepared = self._prepared, None
        if patches is None:
            (patches,) = self._cropper.cut([self._order(pixels, pose)])
        self._patches[:] = patches.transpose(3, 0, 1, 2)[:3]

    def _order(self, pixels: Pixels, pose: Pose) -> Order:
        """The places that `crop` samples, each as x + iy."""
        rows, columns = self._patches.shape[2:]
        stride = stride_for(min(pose.width / columns, pose.height / rows))
        wider, taller, turn = self._warps.T.astype(float)
        heading = np.exp(1j * (pose.angle + turn)) / stride
        across = heading * wider * (pose.width / columns)
        down = heading * taller * (1j * pose.height / rows)
        middle = complex(pose.x - 0.5, pose.y - 0.5) / stride + _ROUNDING
        first = middle - across * ((columns - 1) / 2) - down * ((rows - 1) / 2)
        courses = np.column_stack([first, across, down]).view(float) * (1 << CROP_PLACE_BITS)
        return Order(pixels.thinned(stride), np.rint(courses).astype(np.int64), rows, columns)


class Kv260PositionFilter(CpuPositionFilter):
    """It pauses only before a sample, so glances still take turns in the same buffers."""

    _template: Kv260Template

    async def _peak(
        self, batch: Batch, window: Pose, within: float, glance: bool
    ) -> tuple[float, float, float, float]:
        await self._template.prepare(batch, window)
        return await super()._peak(batch, window, within, glance)


class Kv260ShapeFilter(CpuShapeFilter):
    """It pauses before each measurement."""

    _template: Kv260Template

    async def _peak(self, batch: Batch, pose: Pose) -> tuple[float, float]:
        await self._template.prepare(batch, pose)
        return await super()._peak(batch, pose)
