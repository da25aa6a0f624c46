"""One array on the device for all filters, lent out by the page."""

from collections import defaultdict

import numpy as np

from tiercel.errors import DeviceError
from tiercel.executors.cuda_stream import Stream
from tiercel.tracking.cuda.job import PAGE
from tiercel.tracking.steps import Floats

_FIRST_PAGES = 1 << 12
_MOST_PAGES = (1 << 32) // PAGE  # the kernel's indices have 32 bits
_GRAIN = 16  # pages: filters of like shapes can then take each other's places


def pages_for(floats: int) -> int:
    return -(-floats // (_GRAIN * PAGE)) * _GRAIN


class Memory:
    """Doubles when it is full. Only `release` may be called outside the stream's `working()`."""

    def __init__(self, stream: Stream) -> None:
        self.array = stream.zeros(_FIRST_PAGES * PAGE, np.float32)
        self._stream, self._end = stream, 0
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, pages: int) -> int:
        """The first of them. They hold whatever was left there."""
        if free := self._free[pages]:
            return free.pop()
        while (self._end + pages) * PAGE > self.array.size:
            self._grow()
        self._end += pages
        return self._end - pages

    def release(self, first: int, pages: int) -> None:
        """Work that is already on the stream may go on using them."""
        self._free[pages].append(first)

    def write(self, first: int, values: Floats) -> None:
        place = self.array[first * PAGE : first * PAGE + len(values)]
        place.copy_to_device(values, stream=self._stream.queue)

    def _grow(self) -> None:
        if 2 * self.array.size > _MOST_PAGES * PAGE:
            raise DeviceError("the KCF targets fill 16 GiB of GPU memory: track fewer at a time")
        larger = self._stream.zeros(2 * self.array.size, np.float32)
        larger[: self.array.size].copy_to_device(self.array, stream=self._stream.queue)
        self._stream.wait()
        self.array = larger
