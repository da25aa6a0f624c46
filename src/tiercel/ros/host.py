"""The nodes of one process, on one executor."""

import importlib
import threading
from collections.abc import Sequence
from typing import Any

from rclpy.clock import Clock, ClockType  # type: ignore[attr-defined]  # Humble has it only here
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation

from tiercel.errors import SettingError
from tiercel.pipeline.graph import GraphNode
from tiercel.ros.base_node import TICK_SECONDS, BaseNode
from tiercel.ros.wiring import Wiring

_NAMESPACE_RULE = "__ns:="


def node_class(kind: str) -> type[BaseNode]:
    module = importlib.import_module(f"tiercel.ros.{kind}_node")
    found: type[BaseNode] = getattr(module, f"{kind.capitalize()}Node")
    return found


class Host:
    """Each node keeps its own name, parameters, services and lifecycle."""

    def __init__(self) -> None:
        self._nodes: list[BaseNode] = []
        self._wiring = Wiring()
        self._executor = SingleThreadedExecutor()

    def add(self, kind: str, **options: Any) -> None:
        self._nodes.append(node_class(kind)(wiring=self._wiring, **options))
        self._executor.add_node(self._nodes[-1])

    def add_named(self, node: GraphNode, parameter_file: str, arguments: Sequence[str]) -> None:
        """A namespace among the process's `arguments` goes before the node's own."""
        outer = [each for each in arguments if each.startswith(_NAMESPACE_RULE)][:1]
        parts = [*(each.removeprefix(_NAMESPACE_RULE) for each in outer), node.namespace]
        namespace = "/".join(filter(None, (part.strip("/") for part in parts)))
        own = ["--ros-args", "-r", f"__node:={node.name}", "-r", f"__ns:=/{namespace}"]
        own += ["--params-file", parameter_file] if parameter_file else []
        try:
            self.add(node.kind, cli_args=own)
        except rclpy_implementation.RCLInvalidROSArgsError as error:
            raise SettingError(f"{node.full_name} did not start: {error}") from None

    def run(self, stop: threading.Event, warning: str) -> int:
        """Until `stop` is set, a node fails or all have ended. Returns the exit code."""

        def goes_on() -> bool:
            codes = [node.exit_code for node in self._nodes]
            return None in codes and not any(codes) and not stop.is_set()

        if warning:
            self._nodes[0].notices.warn(warning, standing=True)
        # All are warm before the first subscribes, and a source starts last.
        for transition in ("configure", "activate"):
            for node in sorted(self._nodes, key=lambda each: each.kind == "source"):
                if goes_on():
                    node.autostart(transition)
        # One timer for all, because each wake costs much. It ticks under simulated time too.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._nodes[0].create_timer(TICK_SECONDS, self._tick, clock=steady)
        while goes_on():
            try:
                self._executor.spin_once()
            except rclpy_implementation.RCLError as error:
                # Before Kilted, a request for an impossible transition raises here.
                self._nodes[0].notices.warn(str(error))
        return max(node.exit_code or 0 for node in self._nodes)

    def _tick(self) -> None:
        for node in self._nodes:
            node.tick()

    def close(self) -> None:
        self._executor.shutdown()
        for node in self._nodes:  # all first, because one may hold another's subscription
            node.wind_down()
        for node in self._nodes:
            node.destroy_node()
