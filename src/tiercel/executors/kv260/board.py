"""Find and open the board, real or simulated. A process has one of each at most."""

import os
import re
import threading
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from tiercel.errors import DeviceError, ExecutorError, NoHardwareError
from tiercel.executors.kv260.driver import Buffer, Clock, Driver
from tiercel.executors.kv260.layout import CoreLayout

if TYPE_CHECKING:  # the command line imports this module, and must start quickly
    from numpy.typing import DTypeLike

COMPATIBLE = Path("/proc/device-tree/compatible")
LOCK = Path("/run/lock/tiercel-overlay")
OVERLAY_VARIABLE = "TIERCEL_OVERLAY"
DEFAULT_OVERLAY = "/usr/local/share/tiercel/dpu.bit"

_boards: dict[str, "Board"] = {}
_opening = threading.Lock()


class Board:
    """A loaded overlay: its memory, and a driver for each core."""

    def __init__(
        self, executor: str, overlay: Any, clock: Clock, ownership: IO[str] | None = None
    ) -> None:
        self.executor, self.overlay, self._clock = executor, overlay, clock
        self._ownership = ownership
        self._drivers: dict[CoreLayout, Driver] = {}
        self._lock = threading.Lock()

    @property
    def xclbin(self) -> Path:
        return Path(self.overlay.bitfile_name).with_suffix(".xclbin")

    @property
    def cycles(self) -> int:
        """Of every job that any core has finished."""
        return sum(driver.cycles for driver in list(self._drivers.values()))

    def driver(self, layout: CoreLayout) -> Driver:
        with self._lock:
            if layout not in self._drivers:
                self._drivers[layout] = Driver(self.overlay, layout, self._clock)
            return self._drivers[layout]

    def allocate(
        self, shape: int | tuple[int, ...], dtype: "DTypeLike", cached: bool = True
    ) -> Buffer:
        """Zeroed memory that a DMA can reach. If not `cached`, the CPU is slow at it, and a
        transfer has no cache to flush."""
        import numpy as np
        import pynq

        try:
            buffer = pynq.allocate(shape, dtype, target=self.overlay.device, cacheable=cached)
        except RuntimeError as error:
            size = int(np.prod(shape)) * np.dtype(dtype).itemsize
            raise DeviceError(
                f"the board has no {size} bytes of contiguous memory left: use smaller frames, or "
                "raise `cma=` on the kernel's command line"
            ) from error
        buffer.coherent = not cached
        buffer.view(np.uint8)[:] = 0
        buffer.flush()
        return buffer


def on_a_board() -> bool:
    # The device tree names the module or, once its overlay is applied, the carrier card.
    return COMPATIBLE.exists() and bool(re.search(b"k26|kv260", COMPATIBLE.read_bytes()))


def find_board() -> None:
    if not on_a_board():
        raise NoHardwareError("this machine is not a KV260; kv260_sim simulates one")


def open_board(executor: str) -> Board:
    """The process's board for `kv260` or `kv260_sim`."""
    with _opening:
        if executor not in _boards:
            _boards[executor] = {"kv260": _open_real, "kv260_sim": _open_simulated}[executor]()
        return _boards[executor]


def opened_board(executor: str) -> Board | None:
    return _boards.get(executor)


def claim(path: Path) -> IO[str]:
    """Own the overlay while the returned file is open: loading it again would wipe the cores."""
    import fcntl

    try:
        file = path.open("a+")
    except OSError as error:
        raise ExecutorError(f"cannot open {path}: {error.strerror}") from error
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise ExecutorError(
            f"process {path.read_text()} owns the overlay: stop it, or host all nodes in one "
            "`perception` process"
        ) from None
    file.truncate(0)
    print(os.getpid(), end="", file=file, flush=True)
    return file


def find_overlay() -> Path:
    bitstream = Path(os.environ.get(OVERLAY_VARIABLE) or DEFAULT_OVERLAY).absolute()
    for path in (bitstream, bitstream.with_suffix(".hwh"), bitstream.with_suffix(".xclbin")):
        if not path.is_file():
            raise ExecutorError(
                f"{path} is missing: build the overlay as docs/kv260.md says, and copy it there "
                f"or set {OVERLAY_VARIABLE} to its .bit file"
            )
    return bitstream


def import_pynq(advice: str) -> Any:
    import numpy as np

    if int(np.__version__.split(".")[0]) > 1:
        raise ExecutorError(f"pynq needs NumPy 1, and this is {np.__version__}: {advice}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the old interfaces that pynq itself uses
            import pynq
            import pynq.lib
    except Exception as error:  # it runs parsers and loads XRT while it is imported
        raise ExecutorError(f"cannot import pynq ({error}): {advice}") from error
    return pynq


def _open_real() -> Board:
    find_board()
    advice = "run as root in Kria-PYNQ's environment, after `. /etc/profile.d/pynq_venv.sh`"
    if os.geteuid() or "XILINX_XRT" not in os.environ:
        raise ExecutorError(advice)
    bitstream, pynq = find_overlay(), import_pynq(advice)
    ownership = claim(LOCK)
    try:
        _ensure_event_loop()
        return Board("kv260", pynq.Overlay(str(bitstream)), time.monotonic, ownership)
    except Exception as error:  # pynq raises many kinds, and its parsers more
        ownership.close()
        raise ExecutorError(f"cannot load {bitstream}: {error}") from error


def _ensure_event_loop() -> None:
    """pynq's device asks for the thread's loop, which only the main thread has by itself."""
    import asyncio

    try:
        asyncio.get_event_loop()
    except RuntimeError:
        asyncio.set_event_loop(asyncio.new_event_loop())


def _open_simulated() -> Board:
    advice = "install the `hw` extra with Python 3.10 to 3.12, as `make setup` does"
    import_pynq(advice)
    if not find_spec("amaranth"):
        raise ExecutorError(f"Amaranth is missing: {advice}")
    from tiercel_hw.device import simulated_board

    return simulated_board()
