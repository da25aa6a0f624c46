"""Nodes that hand their messages straight to each other, on the caller's thread."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo

from tiercel.errors import TiercelError
from tiercel.pipeline.graph import GraphNode
from tiercel.ros.environment import keep_on_localhost
from tiercel.ros.host import node_class
from tiercel.ros.image_input import Arrival
from tiercel.ros.wiring import Wiring

_DOMAINS = (231, 230)  # near the end of the range, where robots are rare
_QUIET = "--ros-args --log-level warn --disable-rosout-logs --disable-external-lib-logs"


@dataclass(eq=False)
class _Publisher:
    wiring: "DirectWiring"
    topic: str

    def get_subscription_count(self) -> int:
        listeners = [each for each in self.wiring.subscriptions if each.topic == self.topic]
        return len(listeners) + (self.topic in self.wiring.topics)

    def publish(self, message: Any) -> None:
        if self.topic in self.wiring.topics:
            self.wiring.published.append((self.topic, message))
        for each in self.wiring.subscriptions:
            if each.topic == self.topic and isinstance(message, each.message_type):
                each.callback(message)


@dataclass(eq=False)
class _Subscription:
    topic: str
    message_type: Any
    callback: Callable[[Any], None]


@dataclass
class _Feed:
    node: Any
    answer: Callable[[Arrival], None]
    topic: str
    period_ms: float
    received: int = 0
    dropped: int = 0
    lost: int = 0
    reliable: bool = True

    def poll(self, silence_timeout: float) -> None:
        """The caller decides when frames come."""

    def close(self) -> None:
        """It holds nothing."""


class DirectWiring(Wiring):
    """`topics` are the outputs, with their types, but for those whose names are `unwanted`."""

    def __init__(self, image_topic: str, period_ms: float, unwanted: Sequence[str]) -> None:
        self.topics: dict[str, Any] = {}
        self.subscriptions: list[_Subscription] = []
        self.published: list[tuple[str, Any]] = []
        self._feeds: list[_Feed] = []
        self._image_topic, self._period_ms, self._unwanted = image_topic, period_ms, unwanted

    def publisher(self, node: Any, message_type: Any, topic: str, qos: Any) -> Any:
        name = node.resolve_topic_name(topic)
        if topic not in self._unwanted:
            self.topics[name] = message_type
        return _Publisher(self, name)

    def subscription(
        self, node: Any, message_type: Any, topic: str, callback: Callable[[Any], None], qos: Any
    ) -> Any:
        name = node.resolve_topic_name(topic)
        self.subscriptions.append(_Subscription(name, message_type, callback))
        return self.subscriptions[-1]

    def close_publisher(self, node: Any, publisher: Any) -> None:
        """It holds nothing."""

    def close_subscription(self, node: Any, subscription: Any) -> None:
        self.subscriptions.remove(subscription)

    def feed(self, node: Any, answer: Callable[[Arrival], None]) -> _Feed:
        self._feeds.append(_Feed(node, answer, self._image_topic, self._period_ms))
        return self._feeds[-1]

    def play(self, image: Any, camera_info: Any) -> list[tuple[str, Any]]:
        """Pass one frame through the nodes, in the order of their start, and return the results."""
        self.published = []
        for each in self.subscriptions:
            if camera_info and each.message_type is CameraInfo:
                each.callback(camera_info)
        for feed in self._feeds:
            feed.received += 1
            feed.answer(Arrival(image, time.perf_counter()))
            if feed.node.fault:
                raise feed.node.fault
        return self.published


@contextlib.contextmanager
def running(nodes: Sequence[GraphNode], wiring: DirectWiring) -> Iterator[None]:
    """Nothing spins, so nothing from outside reaches them; a domain of their own hides them."""
    keep_on_localhost()
    context = Context()
    domain = next(each for each in _DOMAINS if str(each) != os.environ.get("ROS_DOMAIN_ID"))
    rclpy.init(
        args=_QUIET.split(),
        context=context,
        domain_id=domain,
        signal_handler_options=SignalHandlerOptions.NO,
    )
    with contextlib.ExitStack() as stack:
        stack.callback(context.try_shutdown)
        for each in nodes:
            node = node_class(each.kind)(
                wiring=wiring,
                context=context,
                namespace=f"/{each.namespace}",
                cli_args=["--ros-args", "-r", f"__node:={each.name}"],
                parameter_overrides=[Parameter(k, value=v) for k, v in each.parameters.items()],
                start_parameter_services=False,
            )
            stack.callback(node.destroy_node)
            stack.callback(node.wind_down)
            for transition in ("configure", "activate"):
                node.autostart(transition)
                if node.exit_code:
                    raise TiercelError(f"{each.full_name} did not start, for the reason above")
        yield
