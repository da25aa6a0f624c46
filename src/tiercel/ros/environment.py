"""Prepare a process for ROS 2. Nothing here imports it, because it must run first."""

import importlib
import os
import shutil
import sys
from pathlib import Path

from tiercel.errors import ExecutorError
from tiercel.realtime.process import tune_allocator
from tiercel.ros.share import share_directory

_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
_OWN_VARIABLES = (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
_OWN_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")
_SHARED_MEMORY = Path("/dev/shm")
_SHARED_MEMORY_NEEDED = 96 << 20  # the profile's segment, and room for the ports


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


def prepare_process() -> str:
    """Apply our allocator and DDS settings unless the user has their own. Returns any warning."""
    tune_allocator()
    if _own_dds_profile():
        return ""
    if warning := _shared_memory_shortage():
        return warning
    os.environ[_profile_variable()] = str(_profile())
    return ""


def keep_on_localhost() -> None:
    """Confine this process and its children to this machine."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY", *_OWN_VARIABLES):
        os.environ.pop(name, None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def stock_environment() -> dict[str, str]:
    """This process's environment without a DDS profile, as other people's nodes run."""
    return {name: value for name, value in os.environ.items() if name not in _OWN_VARIABLES}


def describe_ros() -> str:
    require_ros()
    from rclpy.utilities import get_rmw_implementation_identifier

    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    reach = "this machine only" if _localhost_only() else "the local network"
    return f"{get_rmw_implementation_identifier()}, domain {domain}, {reach}"


def describe_profile() -> str:
    if own := _own_dds_profile():
        return f"yours, from {own}"
    if shortage := _shared_memory_shortage():
        raise ExecutorError(shortage)
    require_ros()
    return f"ours; for a camera driver, export {_profile_variable()}={_profile()}"


def _own_dds_profile() -> str:
    """What gives Fast DDS a profile already: a variable's name, a file's, or nothing."""
    found = [name for name in _OWN_VARIABLES if os.environ.get(name)]
    return next(iter(found + [name for name in _OWN_FILES if Path(name).exists()]), "")


def _shared_memory_shortage() -> str:
    free = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else 0
    if free >= _SHARED_MEMORY_NEEDED:
        return ""
    return (
        f"{_SHARED_MEMORY} has {free >> 20} MB free and our DDS profile needs "
        f"{_SHARED_MEMORY_NEEDED >> 20} MB a node, so it is off and large frames will be slow: "
        "in Docker pass --shm-size=1g"
    )


def _profile() -> Path:
    # On this machine only, ROS adds a loopback transport, and one of ours would reach further.
    name = "fastdds_localhost.xml" if _localhost_only() else "fastdds.xml"
    return share_directory() / "config" / name


def _localhost_only() -> bool:
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return True
    in_range = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    return in_range and os.environ.get("ROS_DISTRO") != "humble"


def _profile_variable() -> str:
    """Fast DDS 3, in Kilted, renamed the variable and warns about the old name."""
    from ament_index_python.packages import get_packages_with_prefixes

    return _PROFILE_VARIABLES[0 if "rmw_security_common" in get_packages_with_prefixes() else 1]
