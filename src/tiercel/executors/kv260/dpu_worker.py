"""The process that calls VART, which aborts on a damaged model or a DPU's time-out.

It answers requests from `dpu_vart.py`, which makes every decision, and ends when that hangs up.
"""

import contextlib
import json
import mmap
import os
import sys
from multiprocessing.connection import Connection
from typing import Any

_ATTRIBUTES = ("device", "dpu_fingerprint", "runner")


class Worker:
    """Each method is a request. Programs are known by their files' paths."""

    def __init__(self, memory: int) -> None:
        import vart
        import xir

        self._vart, self._xir, self._memory = vart, xir, memory
        self._graphs: dict[str, Any] = {}  # a graph must outlive its runner
        self._runners: dict[str, Any] = {}
        self._buffers: dict[str, list[list[memoryview]]] = {}

    def read(self, path: str) -> list[dict[str, Any]]:
        """Describe each subgraph. No library that the file names is loaded."""
        self._graphs[path] = self._xir.Graph.deserialize(path)
        return [
            {key: each.get_attr(key) for key in _ATTRIBUTES if each.has_attr(key)}
            for each in self._subgraphs(path)
        ]

    def open(self, path: str, index: int) -> list[list[dict[str, Any]]]:
        """Describe the inputs and the outputs, in the order that the runner pairs them with."""
        runner = self._vart.Runner.create_runner(self._subgraphs(path)[index], "run")
        self._runners[path] = runner
        sides = runner.get_input_tensors(), runner.get_output_tensors()
        return [[_described(tensor) for tensor in tensors] for tensors in sides]

    def share(self, path: str, places: list[list[tuple[int, int]]]) -> None:
        """Take each input's and output's offset in the shared memory, and its size."""
        whole = memoryview(mmap.mmap(self._memory, 0)).cast("b")
        self._buffers[path] = [
            [whole[start : start + size] for start, size in side] for side in places
        ]

    def run(self, path: str) -> int:
        runner = self._runners[path]
        return int(runner.wait(runner.execute_async(*self._buffers[path])))

    def _subgraphs(self, path: str) -> Any:
        root = self._graphs[path].get_root_subgraph()
        return [] if root.is_leaf else root.toposort_child_subgraph()


def _described(tensor: Any) -> dict[str, Any]:
    fix_point = tensor.get_attr("fix_point") if tensor.has_attr("fix_point") else None
    return {"name": tensor.name, "dims": tensor.dims, "dtype": tensor.dtype, "fix_point": fix_point}


def main() -> None:
    connection, worker = Connection(int(sys.argv[1])), Worker(int(sys.argv[2]))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, *arguments = json.loads(connection.recv_bytes())
            connection.send_bytes(json.dumps(getattr(worker, request)(*arguments)).encode())
    os._exit(0)  # Python would free graphs and runners in no safe order


if __name__ == "__main__":
    main()
