"""The heavy steps on a GPU. Each is one launch, and sums in a fixed order so that it repeats."""

from collections.abc import Sequence

import numba
import numpy as np
from numba import cuda
from numpy.typing import NDArray

from tiercel.executors.compile import rule
from tiercel.executors.cuda_kernel import cuda_kernel
from tiercel.executors.cuda_stream import BLOCK, DeviceArray, Mirror, Stream
from tiercel.initialization.algebra import matrix_of, vector_at
from tiercel.initialization.features import WORDS, Features
from tiercel.initialization.rules import MODEL_SIZE, TRANSLATION, VOTE, Floats, hamming, support
from tiercel.initialization.steps import NO_DISTANCE

_FIRST_ROOM = 4096  # features of both frames, matches or models: more than the defaults need
_COORDINATES = 4  # rows that are normalized
_ZERO, _ONE = np.float32(0), np.float32(1)

_FLOATS, _INTEGERS, _COUNT = numba.float32[:, ::1], numba.int32[:, ::1], numba.int64


class _Buffers:
    def __init__(self, stream: Stream, room: int) -> None:
        self.room = room
        # After a row's points come their mean and their scale.
        self.points = Mirror(stream, (_COORDINATES, room + 2), np.float32)
        # The sought features come first, then those among which they are sought.
        self.words = Mirror(stream, (WORDS, room), np.uint64)
        self.places = Mirror(stream, (room, 2), np.int32)
        self.found = Mirror(stream, (room, 3), np.int32)
        self.pairs = Mirror(stream, (VOTE + 1, room), np.float32)
        # A model's last column holds its kind going in, and its score coming out.
        self.models = Mirror(stream, (room, MODEL_SIZE + 1), np.float32)


class CudaSteps:
    """The executor."""

    def __init__(self) -> None:
        self._stream = Stream("map initialisation")
        with self._stream.working():
            self._buffers = _Buffers(self._stream, _FIRST_ROOM)

    def normalize(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        stream, count = self._stream, points.shape[1]
        with stream.working():
            table = self._with_room(count).points
            table.host[:, :count] = points
            table.upload()
            stream.launch(_normalize, _COORDINATES, BLOCK, table.device, count)
            table.download()
            stream.wait()
        host = table.host
        return host[:, :count].copy(), host[:, count].copy(), host[:, count + 1].copy()

    def nearest(
        self,
        descriptors: NDArray[np.uint64],
        expected: NDArray[np.int32],
        features: Features,
        radius: int,
    ) -> NDArray[np.int32]:
        stream, sought = self._stream, len(expected)
        total = sought + features.pixels.shape[1]
        with stream.working():
            buffers = self._with_room(total)
            words, places, found = buffers.words, buffers.places, buffers.found
            words.host[:, :sought], words.host[:, sought:total] = descriptors, features.descriptors
            places.host[:sought], places.host[sought:total] = expected, features.pixels.T
            words.upload()
            places.upload(total)
            arguments = words.device, places.device, sought, total, int(radius), found.device
            stream.launch_over(_nearest, sought, *arguments)
            found.download(sought)
            stream.wait()
        return np.array(found.host[:sought].T, order="C")

    def score(self, kind: int, models: Floats, pairs: Floats, tolerance: float) -> Floats:
        return self.score_each([(kind, models)], pairs, tolerance)[0]

    def score_each(
        self, groups: Sequence[tuple[int, Floats]], pairs: Floats, tolerance: float
    ) -> list[Floats]:
        stream, matches = self._stream, pairs.shape[1]
        parts, count = [], 0
        for _, models in groups:
            parts.append(slice(count, count := count + len(models)))
        with stream.working():
            buffers = self._with_room(max(count, matches))
            table = buffers.models
            for part, (kind, models) in zip(parts, groups, strict=True):
                table.host[part, :MODEL_SIZE], table.host[part, MODEL_SIZE] = models, kind
            buffers.pairs.host[:, :matches] = pairs
            table.upload(count)
            buffers.pairs.upload()
            sharpness = np.float32(tolerance**-2)
            arguments = table.device, count, buffers.pairs.device, matches, sharpness
            stream.launch_over(_score, count * BLOCK, *arguments)
            table.download(count)
            stream.wait()
        return [table.host[part, MODEL_SIZE].copy() for part in parts]

    def _with_room(self, count: int) -> _Buffers:
        if count > self._buffers.room:
            self._buffers = _Buffers(self._stream, 2 * count)
        return self._buffers


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _block_sum(partial: DeviceArray, value: np.float32) -> np.float32:
    """Every thread of a block gives a value, and gets the sum."""
    thread = cuda.threadIdx.x
    partial[thread] = value
    cuda.syncthreads()
    half = BLOCK >> 1
    while half:
        if thread < half:
            partial[thread] += partial[thread + half]
        cuda.syncthreads()
        half >>= 1
    total: np.float32 = partial[0]
    cuda.syncthreads()  # before the next sum overwrites it
    return total


@cuda_kernel((_FLOATS, _COUNT))
def _normalize(points: DeviceArray, count: int) -> None:
    """A block for each row."""
    partial = cuda.shared.array(BLOCK, numba.float32)
    row, first = points[cuda.blockIdx.x], cuda.threadIdx.x
    # Sums about one of the points stay precise in 32 bits, and are exactly 0 for equal points.
    pivot, total = row[0], _ZERO
    for at in range(first, count, BLOCK):
        total += row[at] - pivot
    offset, total = _block_sum(partial, total) / np.float32(count), _ZERO
    for at in range(first, count, BLOCK):
        total += abs(row[at] - pivot - offset)
    deviation = _block_sum(partial, total)
    scale = np.float32(count) / deviation if deviation > _ZERO else _ONE
    for at in range(first, count, BLOCK):
        row[at] = (row[at] - pivot - offset) * scale
    if first == 0:
        row[count], row[count + 1] = pivot + offset, scale


@rule
def _first_from(places: DeviceArray, start: int, stop: int, x: int) -> int:
    """The first of the places, which are in order of x, that is not left of `x`."""
    while start < stop:
        middle = (start + stop) >> 1
        if places[middle, 0] < x:
            start = middle + 1
        else:
            stop = middle
    return start


@cuda_kernel((numba.uint64[:, ::1], _INTEGERS, _COUNT, _COUNT, _COUNT, _INTEGERS))
def _nearest(
    words: DeviceArray,
    places: DeviceArray,
    sought: int,
    total: int,
    radius: int,
    found: DeviceArray,
) -> None:
    """A thread for each sought feature."""
    for index in range(cuda.grid(1), sought, cuda.gridsize(1)):
        descriptor = words[0, index], words[1, index], words[2, index], words[3, index]
        x, y = places[index, 0], places[index, 1]
        start = _first_from(places, sought, total, x - radius)
        nearest, best, second = 0, NO_DISTANCE, NO_DISTANCE
        for at in range(start, _first_from(places, start, total, x + radius + 1)):
            if abs(places[at, 1] - y) <= radius:
                distance = hamming(descriptor, words, at)
                if distance < best:
                    nearest, best, second = at - sought, distance, best
                elif distance < second:
                    second = distance
        found[index, 0], found[index, 1], found[index, 2] = nearest, best, second


@cuda_kernel((_FLOATS, _COUNT, _FLOATS, _COUNT, numba.float32))
def _score(
    models: DeviceArray, count: int, pairs: DeviceArray, matches: int, sharpness: np.float32
) -> None:
    """A block for each model."""
    partial = cuda.shared.array(BLOCK, numba.float32)
    for index in range(cuda.blockIdx.x, count, cuda.gridDim.x):
        model, total = models[index], _ZERO
        matrix, translation = matrix_of(model), vector_at(model, TRANSLATION)
        kind = int(model[MODEL_SIZE])
        for at in range(cuda.threadIdx.x, matches, BLOCK):
            total += support(kind, matrix, translation, pairs, at, sharpness) * pairs[VOTE, at]
        total = _block_sum(partial, total)
        if cuda.threadIdx.x == 0:
            model[MODEL_SIZE] = total
