"""Run coroutines side by side, each up to its next `pause`. There is no event loop or thread."""

import types
from collections.abc import Coroutine, Generator, Iterable
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Work: TypeAlias = Coroutine[None, None, T]


@types.coroutine
def pause() -> Generator[None, None, None]:
    yield


@types.coroutine
def together(works: Iterable[Work[T]]) -> Generator[None, None, list[T]]:
    """Their results. It pauses once for each round in which any of them does."""
    waiting = list(enumerate(works))
    results: list[Any] = [None] * len(waiting)
    try:
        while True:
            paused = []
            for entry in waiting:
                try:
                    entry[1].send(None)
                except StopIteration as end:
                    results[entry[0]] = end.value
                else:
                    paused.append(entry)
            if not (waiting := paused):
                return results
            yield
    finally:
        for _, work in waiting:
            work.close()
