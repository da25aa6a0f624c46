"""The crop core's driver.

A DMA reads only unbroken memory, so the CPU copies out the four pixels round each sample's place.
The core pads and blends them.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.compile import kernel, rule
from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.cores import CROP, CROP_HEADER_BEATS, CROP_PLACE_BITS
from tiercel.image import Image
from tiercel.tracking.batch import Batch
from tiercel.tracking.crop import Pixels
from tiercel.tracking.kv260_relay import BEAT_WORDS, Relay
from tiercel.tracking.lockstep import pause
from tiercel.tracking.patches import resample, sample_line
from tiercel.tracking.vectors import word_at

Longs = NDArray[np.int64]

_PACKET_BEATS = 1 << 16  # a 255x255 patch fits
_PADDED = 1 << 24


class Order(NamedTuple):
    """Patches of one size from one frame."""

    pixels: Pixels
    courses: Longs  # in fixed point, for each patch: its first place, a step across, a step down
    rows: int
    columns: int
    border: int = 0  # as in the core's header; with 0 the frame's edge repeats

    @classmethod
    def square(
        cls, pixels: Pixels, center: tuple[float, float], spacing: float, size: int, fill: Image
    ) -> "Order":
        """For what `resample` gives."""
        (x, gap), (y, _) = (sample_line(middle, spacing, size) for middle in center)
        border = int.from_bytes(fill.tobytes(), "little") | _PADDED
        return cls(pixels, np.array([[x, y, gap, 0, 0, gap]], np.int64), size, size, border)


class Cropper:
    """Its patches are (patch, row, column, channel), with a fourth channel of 0."""

    def __init__(self, board: Board) -> None:
        self._relay = Relay(board, CROP, _PACKET_BEATS * BEAT_WORDS, _PACKET_BEATS)

    def new_queue(self, _frame: Image) -> "CropQueue":
        return CropQueue(self)

    async def cut_in_batch(self, batch: Batch, order: Order) -> Image:
        """Together with what the other targets order."""
        queue = batch.queue(self)
        ticket = len(queue.orders)
        queue.orders.append(order)
        await pause()
        return queue.patches[ticket]

    def cut(self, orders: Sequence[Order]) -> list[Image]:
        """In as few packets as hold them."""
        relay, patches = self._relay, []
        words = np.empty(sum(len(o.courses) * o.rows * o.columns for o in orders), np.uint32)
        beats = sent = fetched = 0
        with relay.working():
            for pixels, courses, rows, columns, border in orders:
                lines, line = len(courses) * rows, 0
                own = words[fetched : fetched + lines * columns]
                patches.append(own.view(np.uint8).reshape(-1, rows, columns, 4))
                while True:
                    packet = relay.packet.view(np.int64)
                    end, beats = _fetch(
                        *pixels, courses, rows, columns, border, line, packet, beats
                    )
                    fetched, line = fetched + (end - line) * columns, end
                    if line == lines:
                        break
                    relay.send(beats * BEAT_WORDS, words[sent:fetched])
                    beats, sent = 0, fetched
            relay.send(beats * BEAT_WORDS, words[sent:])
        return patches


class CropQueue:
    """The orders of one frame, and the patches of those that have been cut."""

    def __init__(self, cropper: Cropper) -> None:
        self.orders: list[Order] = []
        self.patches: list[Image] = []
        self._cropper = cropper

    def flush(self, *, wait: bool) -> None:
        if waiting := self.orders[len(self.patches) :]:
            self.patches += self._cropper.cut(waiting)


@functools.cache
def cropper_of(board: Board) -> Cropper:
    """One for all trackers, so that their patches share packets."""
    return Cropper(board)


def try_crop(board: Board) -> None:
    """A patch over the corner of a frame must be the CPU's, bit for bit."""
    frame = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    wanted = Pixels.of(frame), (40.3, 199.6), 1.37, 255, np.array([20, 130, 240], np.uint8)

    def patch(executor: str) -> dict[str, Image]:
        if executor == "cpu":
            return {"patch": resample(*wanted)}
        return {"patch": cropper_of(board).cut([Order.square(*wanted)])[0][0, :, :, :3]}

    check_against_cpu("the crop core", board.executor, patch)


@kernel
def _fetch(
    data: Image,
    geometry: tuple[int, ...],
    courses: Longs,
    rows: int,
    columns: int,
    border: int,
    line: int,
    packet: Longs,
    beats: int,
) -> tuple[int, int]:
    """Add the patches' rows from `line` on, while they fit: the next line, and the beats in use."""
    height, width, at = geometry[1], geometry[2], 2 * beats
    while line < len(courses) * rows:
        course, start = courses[line // rows], line % rows
        count = min(rows - start, ((len(packet) - at) // 2 - CROP_HEADER_BEATS) // columns)
        if count < 1:
            break
        for index in range(6):
            packet[at + index] = course[index] + (start * course[index + 4] if index < 2 else 0)
        packet[at + 6], packet[at + 7] = width | height << 32, columns | count << 16 | border << 32
        at += 2 * CROP_HEADER_BEATS
        for row in range(start, start + count):
            place = course[0] + row * course[4], course[1] + row * course[5]
            step, out = (course[2], course[3]), packet[at : at + 2 * columns]
            if geometry[5] == 1 and not step[1]:  # upright, in BGR: constants halve the work
                _fetch_row(data, geometry, 1, place, (step[0], 0), out)
            else:
                _fetch_row(data, geometry, geometry[5], place, step, out)
            at += len(out)
        line += count
    return line, at // 2


@rule
def _fetch_row(
    data: Image,
    geometry: tuple[int, ...],
    channel_step: int,
    place: tuple[int, int],
    step: tuple[int, int],
    out: Longs,
) -> None:
    (first, height, width, row_step, column_step, _), (x, y) = geometry, place
    for at in range(0, len(out), 2):
        near, far = _offsets(x, width, column_step)
        upper, lower = _offsets(y, height, row_step)
        out[np.uint64(at)] = _pair(data, first + upper, near, far, channel_step)
        out[np.uint64(at + 1)] = _pair(data, first + lower, near, far, channel_step)
        x, y = x + step[0], y + step[1]


@rule
def _pair(data: Image, row: int, near: int, far: int, channel_step: int) -> np.int64:
    return _pixel(data, row + near, channel_step) | _pixel(data, row + far, channel_step) << 32


@rule
def _offsets(place: int, length: int, step: int) -> tuple[int, int]:
    """Of the pixels on either side of a place, or of the nearest in the frame."""
    index = place >> CROP_PLACE_BITS
    return min(max(index, 0), length - 1) * step, min(max(index + 1, 0), length - 1) * step


@rule
def _pixel(data: Image, at: int, channel_step: int) -> np.int64:
    """Blue, green and red in the low bytes. The core ignores the fourth."""
    if channel_step == 1 and at + 3 < len(data):
        return np.int64(word_at(data, at))
    blue = np.int64(data[np.uint64(at)])
    if channel_step == 0:
        return blue * 0x010101
    green, red = data[np.uint64(at + channel_step)], data[np.uint64(at + 2 * channel_step)]
    return blue | np.int64(green) << 8 | np.int64(red) << 16
