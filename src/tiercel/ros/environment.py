"""The process environment that ROS 2 starts in."""

import importlib
import os
import sys

from tiercel.errors import ExecutorError
from tiercel.ros.dds_profile import DDS_VARIABLES


def require_ros() -> None:
    """Raise with what to install, unless ROS 2 and the messages that we publish can be loaded."""
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # the ROS wheels leave it unset
    for module in ("rclpy", "tiercel_perception.msg", "vision_msgs.msg"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ExecutorError(
                f"{sys.executable} cannot import {module} ({error}): on x86-64 Linux install "
                "Tiercel with pip; elsewhere build it with colcon and source the workspace"
            ) from None


def describe_ros() -> str:
    require_ros()
    from rclpy.utilities import get_rmw_implementation_identifier

    return f"{get_rmw_implementation_identifier()}, domain {os.environ.get('ROS_DOMAIN_ID') or 0}"


def keep_on_localhost() -> None:
    """Confine this process and its children to this machine."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY", *DDS_VARIABLES):
        os.environ.pop(name, None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def stock_environment() -> dict[str, str]:
    """This process's environment without a DDS profile, as other people's nodes run."""
    return {name: value for name, value in os.environ.items() if name not in DDS_VARIABLES}
