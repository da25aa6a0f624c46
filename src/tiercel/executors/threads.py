"""One thread limit for every library that we use, and the pool that kernels share."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
from threadpoolctl import threadpool_limits

from tiercel.settings import Declaration

MAX_THREADS = 256
# Memory bandwidth, not arithmetic, limits our kernels: more threads than this only add jitter.
_DEFAULT_CAP = 4
_PARTS_PER_THREAD = 4
_COUNT = Declaration(0, "Threads", 0, MAX_THREADS)

_limit = 0


def set_threads(count: int) -> None:
    """Limit Tiercel, OpenCV, BLAS and OpenMP to `count` threads each; 0 is the default."""
    global _limit  # noqa: PLW0603
    _limit = _COUNT.check("threads", count)
    cv2.setNumThreads(thread_count())
    threadpool_limits(thread_count())


def thread_count() -> int:
    if _limit:
        return _limit
    pinnable = hasattr(os, "sched_getaffinity")
    return min(len(os.sched_getaffinity(0)) if pinnable else os.cpu_count() or 1, _DEFAULT_CAP)


def run_in_parts(work: Callable[[int, int], None], size: int, smallest_part: int) -> None:
    """Call `work(start, stop)` on ranges that cover `size`, on this thread and the pool's.

    Threads take parts as they come free, so a core that is busy elsewhere delays little.
    """
    threads = min(thread_count(), size // smallest_part)
    if threads <= 1:
        work(0, size)
        return
    count = min(threads * _PARTS_PER_THREAD, size // smallest_part)
    parts = deque((size * part // count, size * (part + 1) // count) for part in range(count))

    def take_parts() -> None:
        while part := _next_part(parts):
            work(*part)

    helpers = [_pool(os.getpid()).submit(take_parts) for _ in range(threads - 1)]
    take_parts()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def _next_part(parts: deque[tuple[int, int]]) -> tuple[int, int] | None:
    with contextlib.suppress(IndexError):
        return parts.popleft()
    return None


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="tiercel")
