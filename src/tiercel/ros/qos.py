"""QoS profiles named by intent, and ROS's `qos_overrides` parameters on top of them."""

from typing import Any

from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from tiercel.pipeline.qos_settings import POLICIES
from tiercel.ros.parameters import overrides_of

# The node's own slot drops stale frames. This only has to ride out a busy moment.
_INPUT_DEPTH = 5
_OUTPUT_DEPTH = 10
_LOSSLESS_DEPTH = 1000


def input_qos(*, reliable: bool, lossless: bool = False) -> Any:
    reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    history = HistoryPolicy.KEEP_ALL if lossless else HistoryPolicy.KEEP_LAST
    return QoSProfile(history=history, depth=_INPUT_DEPTH, reliability=reliability)


def output_qos(*, lossless: bool = False) -> Any:
    """Reliable, to match stock subscribers. Keep-last, so that a slow one cannot block us."""
    return QoSProfile(depth=_LOSSLESS_DEPTH if lossless else _OUTPUT_DEPTH)


def latched_qos(*, lossless: bool = False) -> Any:
    """A late subscriber gets the newest message."""
    depth = _LOSSLESS_DEPTH if lossless else 1
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def override_names(topic: str, role: str) -> dict[str, Any]:
    """The parameters that can override a "publisher" or "subscription", with their policies."""
    return {
        f"qos_overrides.{topic}.{role}.{policy}": QoSPolicyKind[policy.upper()]
        for policy in POLICIES
    }


def user_overrides(node: Any, topic: str, role: str) -> Any:
    """Only the policies that the user set: rclpy freezes each one that it is asked to declare."""
    given = overrides_of(node)
    names = override_names(topic, role)
    return QoSOverridingOptions([policy for name, policy in names.items() if name in given])
