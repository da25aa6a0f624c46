"""A priority queue whose items can leave or move."""

import heapq
import itertools
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Ranking(Generic[T]):
    """Lowest key first, then first come. Each operation takes log N on average."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, T]] = []
        self._entries: dict[T, tuple[float, int, T]] = {}
        self._tickets = itertools.count()

    def __contains__(self, item: T) -> bool:
        return item in self._entries

    def put(self, item: T, key: float) -> None:
        self._entries[item] = entry = key, next(self._tickets), item
        heapq.heappush(self._heap, entry)
        if len(self._heap) > 2 * len(self._entries) + 8:
            self._heap = sorted(self._entries.values())

    def discard(self, item: T) -> None:
        self._entries.pop(item, None)

    def key(self, item: T) -> float:
        return self._entries[item][0]

    def first(self) -> T | None:
        heap = self._heap
        while heap and self._entries.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][2] if heap else None
