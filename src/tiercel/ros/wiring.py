"""How the nodes of one process reach their topics and their frames."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from rclpy import publisher

from tiercel.pipeline.node_settings import IntakeSettings
from tiercel.ros.feed import Feed, SharedInput, TopicFeed
from tiercel.ros.image_input import Arrival, ImageInput, image_topic
from tiercel.ros.parameters import overrides_of

# This module has the class in every release; its own module was renamed after Humble.
_EventCallbacks: Any = vars(publisher)["PublisherEventCallbacks"]


class Wiring:
    """Over DDS. Nodes that ask for the same images in the same way share one subscription."""

    def __init__(self) -> None:
        self._inputs: dict[Hashable, SharedInput] = defaultdict(SharedInput)

    def publisher(self, node: Any, message_type: Any, topic: str, qos: Any) -> Any:
        options = node.qos_options(node.resolve_topic_name(topic), "publisher")
        # The executor would walk each default handler at every wake. A subscriber that asks for
        # an incompatible QoS is told so on its own side.
        events = _EventCallbacks(use_default_callbacks=False)
        return node.create_publisher(
            message_type, topic, qos, event_callbacks=events, qos_overriding_options=options
        )

    def subscription(
        self, node: Any, message_type: Any, topic: str, callback: Callable[[Any], None], qos: Any
    ) -> Any:
        options = node.qos_options(node.resolve_topic_name(topic), "subscription")
        return node.create_subscription(
            message_type, topic, callback, qos, qos_overriding_options=options
        )

    def close_publisher(self, node: Any, publisher: Any) -> None:
        node.destroy_publisher(publisher)

    def close_subscription(self, node: Any, subscription: Any) -> None:
        node.destroy_subscription(subscription)

    def feed(self, node: Any, answer: Callable[[Arrival], None]) -> Feed:
        topic, lossless = image_topic(node), node.settings[IntakeSettings].lossless
        node.qos_options(topic, "subscription")  # known to this node too, whichever subscribes
        prefix = f"qos_overrides.{topic}.subscription."
        overrides = [each for each in overrides_of(node).items() if each[0].startswith(prefix)]
        shared = self._inputs[topic, lossless, frozenset(overrides)]
        if not shared.readers:
            shared.input = ImageInput(node, topic, shared.deliver, shared.warn, lossless=lossless)
        return TopicFeed(shared, answer, node.notices.warn, lossless=lossless)
