"""Tune this process for steady latency, on Linux."""

import contextlib
import ctypes
import gc
import mmap
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path

from tiercel.errors import SettingError, TiercelError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MCL_CURRENT_AND_FUTURE = 3
_MAX_CORE = 4095


class NotPermittedError(TiercelError):
    """The system refused a real-time setting. The message says how to allow it."""


def freeze_garbage() -> None:
    """After warm-up: a full collection would walk Numba's many objects in the middle of a frame."""
    gc.collect()
    gc.freeze()


def tune_allocator() -> bool:
    """Have glibc reuse frame-sized blocks, so that frames cause no page faults.

    Returns False, having changed nothing, if the user has allocator settings of their own.
    """
    own = {
        "MALLOC_MMAP_THRESHOLD_",
        "MALLOC_TRIM_THRESHOLD_",
        "MALLOC_ARENA_MAX",
    } & os.environ.keys()
    if own or "malloc" in os.environ.get("GLIBC_TUNABLES", "") or platform.libc_ver()[0] != "glibc":
        return False
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    libc.mallopt(_M_ARENA_MAX, 1)  # the worker then reuses the pages that warm-up touched
    return True


def resident_bytes(process: int) -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * mmap.PAGESIZE


def parse_cores(text: str) -> set[int]:
    """Read a list such as "0,2-3"."""
    cores: set[int] = set()
    for part in re.findall(r"[^,;\s]+", re.sub(r"\s*-\s*", "-", text)):
        found = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= _MAX_CORE:
            raise SettingError(f"cpu_cores must be a list such as 0,2-3, not {text!r}")
        cores.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return cores


def pin_to_cores(cores: set[int]) -> None:
    with contextlib.suppress(OSError):  # the check below explains it
        _on_every_thread(lambda thread: os.sched_setaffinity(thread, cores))
    granted = os.sched_getaffinity(0)
    if granted != cores:
        raise NotPermittedError(
            f"cannot pin to cores {sorted(cores)}: they are absent or outside this process's "
            f"cpuset, so it runs on {sorted(granted)}"
        )


def use_fifo_priority(priority: int) -> None:
    parameter = os.sched_param(priority)
    try:
        _on_every_thread(lambda thread: os.sched_setscheduler(thread, os.SCHED_FIFO, parameter))
    except PermissionError:
        raise NotPermittedError(
            f"FIFO priority {priority} is not permitted: give this user an rtprio limit of at "
            f"least {priority} in /etc/security/limits.conf (Docker: --ulimit rtprio={priority})"
        ) from None


def lock_memory() -> None:
    if ctypes.CDLL(None, use_errno=True).mlockall(_MCL_CURRENT_AND_FUTURE) != 0:
        raise NotPermittedError(
            f"locking memory is not permitted ({os.strerror(ctypes.get_errno())}): give this user "
            "an unlimited memlock in /etc/security/limits.conf (Docker: --ulimit memlock=-1)"
        )


def _on_every_thread(apply: Callable[[int], None]) -> None:
    """Linux schedules each thread apart; the middleware's are on a frame's path too."""
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            apply(int(task.name))
