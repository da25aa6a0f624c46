"""Compiled programs on the DPU, through VART in a child process, whose aborts we outlive."""

import importlib.util
import json
import math
import mmap
import multiprocessing.connection
import os
import re
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import DeviceError, ExecutorError
from tiercel.executors.kv260.dpu import FINGERPRINT, Maps, Ports, Tensor

RUNNER_LIBRARY = "libvart-dpu-runner.so"
MAX_BYTES = 1 << 30  # of an xmodel, and of one program's tensors
PATIENCE = 60.0  # seconds for one request; VART itself gives up on the DPU after 10

_WORKER = Path(__file__).with_name("dpu_worker.py")
_LAST_WORDS = re.compile(r"^(?:F\d{4,8} [^\]]*\] |(?=\w*Error\b))(.*)", re.MULTILINE)

Request = tuple[object, ...]  # a method of the worker, and its arguments


class _Child:
    """One run of `dpu_worker.py`. It ends with this object, or with this process."""

    def __init__(self, firmware: Path, memory: int) -> None:
        self._connection, theirs = multiprocessing.connection.Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `end` closes it
        shared = theirs.fileno(), memory
        environment = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            # This outranks /etc/vart.conf, where a stale entry can crash the board.
            "XLNX_VART_FIRMWARE": str(firmware),
        }
        with theirs:
            process = subprocess.Popen(
                [sys.executable, _WORKER, *map(str, shared)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=shared,
                env=os.environ | environment,
                start_new_session=True,  # Ctrl-C is for its parent
            )
        self.end = weakref.finalize(self, _end, process, self._log)

    def ask(self, request: Request) -> Any:
        try:
            self._connection.send_bytes(json.dumps(request).encode())
            if self._connection.poll(PATIENCE):
                return json.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise DeviceError(f"VART stopped: {self._last_words()}") from None
        raise DeviceError(f"VART gave no answer in {PATIENCE:g} s")

    def _last_words(self) -> str:
        self._log.seek(0)
        said = _LAST_WORDS.findall(self._log.read().decode(errors="replace"))
        return " ".join(said[-1].split())[:240] if said else "it crashed"


class Vart:
    """Threads that share this hold `lock`, since a runner is not re-entrant.

    After a failure, the next request goes to a new child that has loaded the same programs.
    """

    def __init__(self, firmware: Path) -> None:
        """`firmware` is the loaded overlay's xclbin."""
        if not all(map(importlib.util.find_spec, ("vart", "xir"))):
            raise ExecutorError(
                f"{sys.executable} lacks Vitis AI 2.5's vart and xir modules: "
                "use the environment that Kria-PYNQ installs"
            )
        self.lock = threading.Lock()
        self._firmware, self._memory = firmware, os.memfd_create("dpu")
        weakref.finalize(self, os.close, self._memory)
        self._child: _Child | None = None
        self._preparations: list[tuple[Request, Any]] = []

    def prepare(self, *request: object) -> Any:
        """A request that every later child must be given too."""
        answer = self.ask(*request)
        self._preparations.append((request, answer))
        return answer

    def ask(self, *request: object) -> Any:
        fresh, child = not self._child, self._child or _Child(self._firmware, self._memory)
        try:
            for earlier, answer in self._preparations if fresh else ():
                if child.ask(earlier) != answer:
                    raise DeviceError(f"{earlier[1]} has changed since it was checked")
            self._child = child
            return child.ask(request)
        except BaseException:  # even after Ctrl-C, as a late answer would pass for the next
            self._child = None
            child.end()
            raise

    def allocate(self, shape: tuple[int, ...]) -> tuple[int, NDArray[np.int8]]:
        """The offset of a new array that the child can see too, and the array."""
        start, size = os.fstat(self._memory).st_size, math.prod(shape)
        os.ftruncate(self._memory, start + -(-size // mmap.PAGESIZE) * mmap.PAGESIZE)
        memory = mmap.mmap(self._memory, size, offset=start)
        return start, np.frombuffer(memory, np.int8).reshape(shape)


class VartRunner:
    """A `Runner` for an xmodel, whose tensors must be named after our maps, then `_` and `tag`."""

    def __init__(
        self, vart: Vart, path: Path, inputs: Collection[str], outputs: Collection[str], tag: str
    ) -> None:
        self._vart, self._path = vart, str(path.absolute())
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise ExecutorError(f"it is missing, or over {MAX_BYTES >> 20} MB")
        index = _dpu_subgraph(vart.prepare("read", self._path))
        described = vart.prepare("open", self._path, index)
        sides = [_by_name(*each, tag) for each in zip(described, (inputs, outputs), strict=True)]
        self.ports = Ports(*sides)
        arrays = [{name: vart.allocate(side[name].shape) for name in side} for side in sides]
        places = [[(start, array.size) for start, array in side.values()] for side in arrays]
        vart.prepare("share", self._path, places)
        self._inputs, self._outputs = ({name: side[name][1] for name in side} for side in arrays)

    def execute(self, inputs: Maps) -> Maps:
        with self._vart.lock:
            for name, array in self._inputs.items():
                np.copyto(array, inputs[name])
            if status := self._vart.ask("run", self._path):
                raise DeviceError(f"the DPU ended {self._path} with status {status}")
            return {name: array.copy() for name, array in self._outputs.items()}


def _dpu_subgraph(subgraphs: list[dict[str, Any]]) -> int:
    devices = [each.get("device") for each in subgraphs]
    if not any(devices):
        raise ExecutorError("it has not been compiled")
    if devices.count("DPU") != 1:
        raise ExecutorError(f"it has {devices.count('DPU')} DPU subgraphs, where one is needed")
    index = devices.index("DPU")
    libraries, fingerprint = subgraphs[index].get("runner"), subgraphs[index].get("dpu_fingerprint")
    # VART would load whatever library the file names, and so run its code.
    if not isinstance(libraries, dict) or libraries.get("run") != RUNNER_LIBRARY:
        raise ExecutorError(f"it does not name {RUNNER_LIBRARY} as its runner")
    if fingerprint != FINGERPRINT:
        found = hex(fingerprint) if isinstance(fingerprint, int) else "unknown"
        raise ExecutorError(
            f"its fingerprint is {found}, but that of Vitis AI 2.5's B4096 is {FINGERPRINT:#x}"
        )
    return index


def _by_name(tensors: list[dict[str, Any]], names: Collection[str], tag: str) -> dict[str, Tensor]:
    """In the runner's order. The compiler adds suffixes to names."""
    found = {each["name"].partition(f"_{tag}")[0]: each for each in tensors}
    if len(tensors) != len(names) or set(found) != set(names):
        raise ExecutorError(
            f"it was compiled from another network: it has {list(found)!r:.200} "
            f"in place of {[f'{name}_{tag}' for name in names]}"
        )
    for name, each in found.items():
        plain = each["dtype"] == "xint8" and isinstance(each["fix_point"], int)
        if not plain or each["dims"][:1] != [1] or not 0 < math.prod(each["dims"]) <= MAX_BYTES:
            raise ExecutorError(f"its {name} is not one int8 map with a fix point")
    return {
        name: Tensor(tuple(each["dims"][1:]), each["fix_point"]) for name, each in found.items()
    }


def _end(process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    process.kill()
    process.wait()
    log.close()
