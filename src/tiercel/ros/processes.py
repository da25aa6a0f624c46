"""Start nodes as child processes, and leave none behind."""

import contextlib
import ctypes
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tiercel.errors import TiercelError
from tiercel.pipeline.graph import GraphNode
from tiercel.pipeline.hosting import HOST, host_arguments, separated
from tiercel.realtime.signals import stop_requests
from tiercel.ros.environment import require_ros

_STOP_SECONDS = 20  # a node finishes compiling before it looks for a stop request
_PR_SET_PDEATHSIG = 1


class Processes(contextlib.ExitStack):
    """Children stop when the block ends, and also if this process is killed."""

    def __init__(self, log: IO[str] | None = None) -> None:
        super().__init__()
        self._log = log
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tiercel-")))

    def start_node(
        self, node: GraphNode, environment: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        command = ["tiercel", "node", node.kind, "--ros-args", "-r", f"__node:={node.name}"]
        command += ["-r", f"__ns:=/{node.namespace}"]
        command += ["--params-file", str(node.write_parameters(self._folder))]
        return self.start_module(node.full_name, command, environment)

    def start_host(self, nodes: Sequence[GraphNode]) -> subprocess.Popen[bytes]:
        """Start them all in one process."""
        command = ["tiercel", "node", HOST, *host_arguments(nodes, self._folder)]
        return self.start_module(HOST, command)

    def start_module(
        self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Run `python -m COMMAND...`."""
        prctl = ctypes.CDLL(None).prctl
        child = subprocess.Popen(
            [sys.executable, "-m", *command],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches only us, and we stop children in order
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM)),  # noqa: PLW1509
        )
        self._children[name] = child
        self.callback(_stop, child)
        return child

    def stop(self, name: str) -> None:
        """Ask a child to stop; however it then ends is no failure."""
        self._children.pop(name).terminate()

    def any_running(self) -> bool:
        """Raises if a child has failed."""
        for name, child in self._children.items():
            if child.poll():
                raise TiercelError(f"{name} stopped with exit code {child.returncode}")
        return any(child.returncode is None for child in self._children.values())


def run_graph(nodes: Sequence[GraphNode], seconds: float = 0, *, one_process: bool = False) -> None:
    """Run until interrupted, a node fails, all nodes end or `seconds` (if not 0) have passed."""
    require_ros()
    started = time.monotonic()
    with stop_requests() as stop, Processes() as processes:
        if one_process:
            processes.start_host(nodes)
        else:
            for node in separated(nodes):
                processes.start_node(node)
        while processes.any_running() and not stop.is_set():
            if seconds and time.monotonic() - started > seconds:
                return
            time.sleep(0.1)


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
