"""An image subscription that adapts to its publishers, and says why when nothing arrives."""

import re
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy import subscription
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import QoSCompatibility, QoSPolicyKind, ReliabilityPolicy, qos_check_compatible
from sensor_msgs.msg import CompressedImage, Image

from tiercel.image import Image as Frame
from tiercel.pipeline.node_settings import IntakeSettings
from tiercel.realtime.stream import GapCounter, PeriodMeter
from tiercel.ros.dds_profile import BUFFER_ADVICE
from tiercel.ros.messages import decode_image
from tiercel.ros.qos import input_qos

_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_TOPICS_SUGGESTED = 5
_OUR_IMAGES = re.compile(r"/(mask|background|matches|overlay/image|scheduler\w*/\w+/image)$")
# Humble passes no sequence numbers to callbacks.
_HAS_MESSAGE_INFO = hasattr(subscription.Subscription, "CallbackType")
# This module has the class in every release; its own module was renamed after Humble.
_EventCallbacks: Any = vars(subscription)["SubscriptionEventCallbacks"]

LARGE_FRAME_ADVICE = (
    "Best-effort frames that overflow a DDS buffer are not sent again: make the publisher "
    f"reliable, or {BUFFER_ADVICE}"
)


class Arrival:
    """A message and when it came, on `time.perf_counter`. Threads may share it."""

    def __init__(self, message: Any, time: float) -> None:
        self.message, self.time = message, time
        self._frame: Frame | None = None
        self._decoding = threading.Lock()

    def frame(self) -> Frame:
        """Decoded once, however many nodes ask."""
        with self._decoding:
            if self._frame is None:
                self._frame = decode_image(self.message)
            return self._frame


class _Request(NamedTuple):
    message_type: Any
    reliable: bool


def image_topic(node: Any) -> str:
    settings = node.settings[IntakeSettings]
    topic: str = node.resolve_topic_name(settings.image_topic)
    compressed = settings.image_transport == "compressed"
    return topic.removesuffix("/compressed") + "/compressed" if compressed else topic


def camera_info_topic(node: Any) -> str:
    """Beside the image topic, as camera drivers have it, unless it is remapped."""
    remapped: str = node.resolve_topic_name("camera_info")
    if remapped != node.resolve_topic_name("camera_info", only_expand=True):
        return remapped
    return image_topic(node).removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


class ImageInput:
    """Runs on the executor's thread. `poll` must be called regularly."""

    def __init__(
        self,
        node: Any,
        topic: str,
        deliver: Callable[[Arrival], None],
        warn: Callable[[str], None],
        *,
        lossless: bool = False,
    ) -> None:
        self.topic, self._warn, self._lossless = topic, warn, lossless
        self.received = self.overtaken = self.lost = 0
        self.period = PeriodMeter()
        self._node, self._deliver = node, deliver
        self._qos_options = node.qos_options(self.topic, "subscription")
        self._gaps = GapCounter()
        self._publishers = node.get_publishers_info_by_topic(self.topic)
        self._last_arrival = time.perf_counter()
        guess = CompressedImage if self.topic.endswith("/compressed") else Image
        self._request = self._suitable(_Request(guess, reliable=True))
        self._subscribe()

    @property
    def silence(self) -> float:
        """Seconds since the last frame."""
        return time.perf_counter() - self._last_arrival

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription: Any = None

    def poll(self, silence_timeout: float = IntakeSettings.silence_timeout) -> None:
        before, self._publishers = (
            self._publishers,
            self._node.get_publishers_info_by_topic(self.topic),
        )
        if self._publishers and not before:
            self._last_arrival = time.perf_counter()  # give a new camera time to start
        request = self._suitable(self._request)
        if request != self._request:
            self.close()
            self._request = request
        try:
            if not self._subscription:
                self._subscribe()
        except rclpy_implementation.RCLError:
            return  # another input of this process still has the topic's old type
        warn = self._warn
        mismatches = [text for each in self._publishers if (text := self._mismatch(each))]
        for mismatch in mismatches:
            warn(mismatch)
        if self._lossless and not self.reliable:
            warn(f"lossless cannot be kept: {self.topic} is best effort, so make it reliable")
        # A slow camera is not silent between its frames.
        patience = max(silence_timeout, 3e-3 * self.period.period_ms)
        if self.silence > patience and not mismatches:
            warn(f"no frame on {self.topic} for {self.silence:.0f} s: {self._cause_of_silence()}")

    def _suitable(self, current: _Request) -> _Request:
        """Reliable loses no large frames, but only best effort hears a best-effort publisher."""
        offers = [each for each in self._publishers if each.topic_type in _TYPES]
        if not offers:
            return current._replace(reliable=True) if self._is_adaptive else current
        types = [_TYPES[each.topic_type] for each in offers]
        reliable = all(
            each.qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT for each in offers
        )
        return _Request(
            current.message_type if current.message_type in types else types[0],
            reliable or not self._is_adaptive,
        )

    @property
    def _is_adaptive(self) -> bool:
        return QoSPolicyKind.RELIABILITY not in self._qos_options.policy_kinds

    def _subscribe(self) -> None:
        chosen = self._qos_options.policy_kinds
        timed = QoSPolicyKind.DEADLINE in chosen
        leased = {QoSPolicyKind.LIVELINESS, QoSPolicyKind.LIVELINESS_LEASE_DURATION} & {*chosen}
        # Only events that are needed, because some middlewares refuse those that they lack.
        events = _EventCallbacks(
            deadline=self._on_deadline if timed else None,
            liveliness=self._on_liveliness if leased else None,
            message_lost=None if _HAS_MESSAGE_INFO else self._on_lost,
            use_default_callbacks=False,
        )
        self._subscription = self._node.create_subscription(
            self._request.message_type,
            self.topic,
            self._on_numbered_message if _HAS_MESSAGE_INFO else self._on_message,
            input_qos(reliable=self._request.reliable, lossless=self._lossless),
            event_callbacks=events,
            qos_overriding_options=self._qos_options,
        )
        self.reliable = self._subscription.qos_profile.reliability == ReliabilityPolicy.RELIABLE

    def _on_message(self, message: Any) -> None:
        self._last_arrival = time.perf_counter()
        self.received += 1
        self.period.add(self._last_arrival)
        self._deliver(Arrival(message, self._last_arrival))

    def _on_numbered_message(self, message: Any, info: Any) -> None:
        # A reliable link sends a frame again until a newer one has pushed it out of a history.
        if self.reliable and not self._lossless:
            self.overtaken += self._missing_before(info)
        else:
            self.lost += self._missing_before(info)
        self._on_message(message)

    def _missing_before(self, info: Any) -> int:
        sequence, identity = info.get("publication_sequence_number"), info.get("publisher_gid")
        if sequence is not None and identity:
            return self._gaps.missing_before(bytes(identity["data"]), sequence)
        if sequence is not None and len(self._publishers) == 1:  # Jazzy names no publisher
            return self._gaps.missing_before(tuple(self._publishers[0].endpoint_gid), sequence)
        return 0

    def _on_lost(self, event: Any) -> None:
        self.lost += event.total_count_change

    def _on_deadline(self, event: Any) -> None:
        self._warn(f"{self.topic} missed its DDS deadline {event.total_count} times")

    def _on_liveliness(self, event: Any) -> None:
        if event.not_alive_count_change > 0:
            self._warn(f"a publisher of {self.topic} let its liveliness lease run out")

    def _mismatch(self, publisher: Any) -> str:
        who = f"{_name(publisher)} publishes {self.topic}"
        if _TYPES.get(publisher.topic_type) is not self._request.message_type:
            wanted = self._request.message_type.__name__
            return f"{who} as {publisher.topic_type}, not as {wanted}: choose another topic"
        verdict, reason = qos_check_compatible(
            publisher.qos_profile, self._subscription.qos_profile
        )
        if verdict != QoSCompatibility.ERROR:
            return ""
        return (
            f"{who} with incompatible QoS ({reason.strip('; ')}): change this node's qos_overrides"
        )

    def _cause_of_silence(self) -> str:
        if self._publishers:
            who = _name(self._publishers[0])
            advice = "" if self.reliable else f". {LARGE_FRAME_ADVICE}"
            return (
                f"{who} is connected, but it has not started, is paused or loses its frames{advice}"
            )
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if _TYPES.keys() & types
            and not _OUR_IMAGES.search(topic)
            and self._node.count_publishers(topic)
        ]
        if others:
            return "nothing publishes it. Set the topic, or remap it, to one of " + ", ".join(
                others[:_TOPICS_SUGGESTED]
            )
        return "no image topic is visible. Is the camera running, with the same ROS_DOMAIN_ID?"


def _name(publisher: Any) -> str:
    """Discovery finds a publisher before it learns the node's name."""
    return "a node" if publisher.node_name == "_NODE_NAME_UNKNOWN_" else str(publisher.node_name)
