"""A node that watches others from this process, for the demo and the benchmarks."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from tiercel.errors import TiercelError
from tiercel.ros.processes import Processes

_DEPTH = 100
_START_SECONDS = 300  # a first start compiles, and small boards are slow at it


class Probe:
    """Callbacks run inside `spin_until`, on the caller's thread."""

    def __init__(self, namespace: str, processes: Processes, stop: threading.Event) -> None:
        self.node = Node("probe", namespace=namespace, start_parameter_services=False)
        self.namespace, self.processes = namespace, processes
        self._stop = stop
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def listen(self, message_type: Any, topic: str, callback: Callable[[Any], None]) -> None:
        self.node.create_subscription(message_type, topic, callback, _DEPTH)

    def spin_until(self, done: Callable[[], object], seconds: float = float("inf")) -> bool:
        """Whether `done` came true in time and before a stop request. Raises if a child fails."""
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline or self._stop.is_set():
                return False
            self.processes.any_running()
            self._executor.spin_once(timeout_sec=0.05)
        return True

    def spin_for(self, seconds: float) -> None:
        self.spin_until(lambda: False, seconds)

    def await_subscribers(self, topic: str, count: int = 1) -> None:
        """Wait until nodes subscribe to `topic`, which ours do once they are warm."""
        name = self.node.resolve_topic_name(topic)
        if not self.spin_until(lambda: self.node.count_subscribers(name) >= count, _START_SECONDS):
            raise TiercelError(f"the nodes had not subscribed to {topic} when the wait ended")

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()


@contextlib.contextmanager
def open_probe(
    purpose: str, log: Any = None, stop: threading.Event | None = None
) -> Iterator[Probe]:
    """A probe in a namespace of its own, so that runs side by side do not hear each other."""
    namespace = f"tiercel_{purpose}_{os.getpid()}_{time.monotonic_ns() % 1_000_000}"
    with (
        Processes(log) as processes,
        contextlib.closing(Probe(namespace, processes, stop or threading.Event())) as probe,
    ):
        yield probe
