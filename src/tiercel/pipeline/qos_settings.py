"""Check ROS's `qos_overrides` parameters, whose mistakes rclpy reports only by a traceback."""

from typing import Any

from tiercel.errors import SettingError
from tiercel.settings import Declaration, refuse_unknown

_NANOSECONDS = Declaration(0, "", 0, 1e18)
POLICIES = {
    "history": Declaration("", "", choices=("keep_last", "keep_all")),
    "depth": Declaration(0, "", 1, 100_000),
    "reliability": Declaration("", "", choices=("reliable", "best_effort")),
    "durability": Declaration("", "", choices=("volatile", "transient_local")),
    "deadline": _NANOSECONDS,
    "liveliness": Declaration("", "", choices=("automatic", "manual_by_topic")),
    "liveliness_lease_duration": _NANOSECONDS,
}


def is_qos_override(name: str) -> bool:
    return name.startswith("qos_overrides.")


def check_qos_override(name: str, value: object) -> Any:
    """Return the value of `qos_overrides.TOPIC.ROLE.POLICY` in the type that ROS expects."""
    parts = name.split(".")
    if len(parts) != 4 or not parts[1].startswith("/"):
        raise SettingError(f"{name} must have the form qos_overrides./FULL/TOPIC.ROLE.POLICY")
    refuse_unknown([parts[2]], ("publisher", "subscription"), "QoS role")
    refuse_unknown([parts[3]], POLICIES, "QoS policy")
    policy = POLICIES[parts[3]]
    return policy.check(f"{name}, in nanoseconds," if policy is _NANOSECONDS else name, value)
