"""From per-pixel evidence to blobs: vote out speckle, close gaps, fill holes, label.

After the vote a pixel is one bit, and after the closing the work is on runs of pixels. A blank
margin round the frame spares every step its border cases.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from tiercel.executors.compile import kernel, rule
from tiercel.image import Image

Words = NDArray[np.uint64]
Integers = NDArray[np.int32]

FULL_EVIDENCE = 10  # so that a window's sum fits a byte

_WINDOW = 5
_MAJORITY = np.uint8(_WINDOW * _WINDOW * FULL_EVIDENCE // 2)
_REACH = 3  # of the closing, which bridges gaps of up to twice this
_MARGIN = _REACH + 1
_WORD = 64
_ONE, _TOP_BIT = np.uint64(1), np.uint64(_WORD - 1)
_GATHER_BITS = np.uint64(0x0102_0408_1020_4080)  # moves 8 bytes of 0 or 1 into the top byte

_trailing_zeros: Any = numbers.trailing_zeros


class Blobs(NamedTuple):
    """Views that the finder's next call overwrites. A blob whose area is set to 0 is dropped."""

    runs: Integers  # blob, row, first column, end column; in reading order
    extents: Integers  # for each blob: area, left, top, right, bottom; the last two exclusive


class BlobFinder:
    """Buffers for one frame size."""

    def __init__(self, height: int, width: int) -> None:
        row_words = -(-(width + 2 * _MARGIN) // _WORD)
        self._bytes = np.zeros((3, row_words * _WORD), np.uint8)
        self._words = np.zeros((2, (height + 2 * _MARGIN) * row_words), np.uint64)
        # The closing leaves no narrow gap, which bounds the runs in a row.
        most = height * (width // (2 * _REACH + 2) + 1)
        self._spans = np.zeros((3, 2 * most + 2), np.int32)
        self._runs, self._extents = np.zeros((most, 4), np.int32), np.zeros((most, 5), np.int32)

    def find(self, evidence: Image, min_area: int) -> Blobs:
        """The 8-connected blobs of `evidence`, whose values are 0 to `FULL_EVIDENCE`."""
        runs, blobs = _find(
            evidence, min_area, self._bytes, self._words, self._spans, self._runs, self._extents
        )
        return Blobs(self._runs[:runs], self._extents[:blobs])


@kernel
def paint(runs: Integers, extents: Integers, border: int, mask: Image) -> None:
    """Make `mask` 255 on the blobs and within `border` pixels of them, and 0 elsewhere."""
    for y in range(len(mask)):
        _fill(mask[y], 0)
    for index in range(len(runs)):
        blob, row, start, end = runs[index, 0], runs[index, 1], runs[index, 2], runs[index, 3]
        if extents[blob, 0]:
            for y in range(max(row - border, 0), min(row + border + 1, len(mask))):
                _fill(mask[y][max(start - border, 0) : end + border], 255)


@rule
def _fill(array: NDArray[Any], value: int) -> None:
    for index in range(len(array)):
        array[index] = value


@kernel
def _find(
    evidence: Image,
    min_area: int,
    rows: Image,
    words: Words,
    spans: Integers,
    runs: Integers,
    extents: Integers,
) -> tuple[int, int]:
    stride = rows.shape[1]
    _vote(evidence, rows[0], rows[1], rows[2], words[0])
    # A closing: dilate the pixels, then dilate what is left of the background.
    for outside in (np.uint64(0), ~np.uint64(0)):
        _spread_and_invert(words[0], words[1], stride // _WORD, outside)
    return _label(words[0], stride, min_area, spans[0], spans[1], spans[2], runs, extents)


@rule
def _vote(evidence: Image, blank: Image, columns: Image, voted: Image, words: Words) -> None:
    """Set the bits of pixels whose window holds over half of the most evidence that it could."""
    height, width = evidence.shape
    half, row_words = _WINDOW // 2, len(voted) // _WORD
    sums, row, eights = columns[half:], voted[_MARGIN:], voted.view(np.uint64)
    _fill(sums, 0)
    _fill(words, 0)
    for y in range(-half, height):
        entering = evidence[y + half] if y + half < height else blank
        leaving = evidence[y - half - 1] if y > half else blank
        for x in range(width):
            sums[x] += entering[x] - leaving[x]
        if y < 0:
            continue
        for x in range(width):
            total = columns[x] + columns[x + 1] + columns[x + 2] + columns[x + 3] + columns[x + 4]
            row[x] = np.uint8(total) > _MAJORITY
        packed = words[(y + _MARGIN) * row_words :].view(np.uint8)
        for at in range(len(eights)):
            packed[at] = (eights[at] * _GATHER_BITS) >> np.uint64(_WORD - 8)


@rule
def _spread_and_invert(words: Words, spare: Words, row_words: int, outside: np.uint64) -> None:
    count = len(words)
    for at in range(count):
        before = words[at - 1] if at > 0 else outside
        after = words[at + 1] if at + 1 < count else outside
        word = spread = words[at]
        for step in range(1, _REACH + 1):
            near, far = np.uint64(step), np.uint64(_WORD - step)
            spread |= (word << near) | (before >> far) | (word >> near) | (after << far)
        spare[at] = spread
    for at in range(count):
        spread = np.uint64(0)
        for step in range(-_REACH, _REACH + 1):
            other = at + step * row_words
            spread |= spare[other] if 0 <= other < count else outside
        words[at] = ~spread


@rule
def _label(
    words: Words,
    stride: int,
    min_area: int,
    edges: Integers,
    parents: Integers,
    areas: Integers,
    runs: Integers,
    extents: Integers,
) -> tuple[int, int]:
    """Fill `runs` and `extents`, and return how many there are of each.

    The padded image is read as one long row. Span i lies between edges i and i + 1; the odd spans
    are foreground, and span 0 is part of the background that surrounds everything.
    """
    spans = _find_edges(words, edges)
    _connect(edges, spans, stride, parents)
    _sum_areas(edges, spans, parents, areas)
    _fill_holes(spans, parents, areas)
    _sum_areas(edges, spans, parents, areas)
    run_count = blob_count = 0
    for span in range(1, spans, 2):
        root = parents[span]
        row, start = divmod(edges[span] - _MARGIN * (stride + 1), stride)
        end = start + edges[span + 1] - edges[span]
        if root == span:  # from here on, a root's entry in `areas` is its blob's number
            area, areas[root] = areas[root], -1
            if area >= min_area:
                extent, areas[root] = extents[blob_count], blob_count
                extent[0], extent[1], extent[2], extent[3] = area, start, row, end
                blob_count += 1
        if areas[root] < 0:
            continue
        extent = extents[areas[root]]
        extent[1], extent[3], extent[4] = min(extent[1], start), max(extent[3], end), row + 1
        if parents[span - 1] != root:  # or else a filled hole joins it to the last run
            run = runs[run_count]
            run[0], run[1], run[2] = areas[root], row, start
            run_count += 1
        runs[run_count - 1, 3] = end
    return run_count, blob_count


@rule
def _find_edges(words: Words, edges: Integers) -> int:
    spans, carry = 1, np.uint64(0)
    for at in range(len(words)):
        changes = words[at] ^ ((words[at] << _ONE) | carry)
        carry = words[at] >> _TOP_BIT
        while changes:
            edges[spans] = at * _WORD + np.int64(_trailing_zeros(changes))
            changes &= changes - _ONE
            spans += 1
    edges[spans] = len(words) * _WORD
    return spans


@rule
def _connect(edges: Integers, spans: int, stride: int, parents: Integers) -> None:
    """Join each span to those of its kind above it; only foreground joins diagonally."""
    first = 0
    for span in range(spans):
        parents[span] = span
        diagonal = span & 1
        start, end = edges[span] - stride, edges[span + 1] - stride
        while edges[first + 1] < start:
            first += 1
        for above in range(first + ((first ^ span) & 1), span, 2):
            if edges[above] >= end + diagonal:
                break
            if edges[above + 1] > start - diagonal:
                _join(parents, above, span)


@rule
def _fill_holes(spans: int, parents: Integers, areas: Integers) -> None:
    """A hole over half the area of the blob round it is more likely ground between objects."""
    for span in range(2, spans, 2):
        root = parents[span]
        if root == span:  # from here on, a hole's entry in `areas` says whether to fill it
            areas[root] = 2 * areas[root] <= areas[parents[span - 1]]
        areas[span] = root != 0 and areas[root] != 0
    for span in range(2, spans, 2):
        if areas[span]:
            _join(parents, span - 1, span)
            _join(parents, span, span + 1)


@rule
def _sum_areas(edges: Integers, spans: int, parents: Integers, areas: Integers) -> None:
    """Also points every span straight at its root."""
    for span in range(spans):
        parents[span], areas[span] = parents[parents[span]], 0
        areas[parents[span]] += edges[span + 1] - edges[span]


@rule
def _join(parents: Integers, one: int, other: int) -> None:
    one, other = _root(parents, one), _root(parents, other)
    parents[max(one, other)] = min(one, other)


@rule
def _root(parents: Integers, span: int) -> int:
    while parents[span] != span:
        parents[span] = parents[parents[span]]
        span = parents[span]
    return span
