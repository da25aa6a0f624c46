"""Fit the shipped Fast DDS profile to this machine. Nothing here imports rclpy.

A stock publisher's shared-memory segment holds 512 kB, less than one frame, so through it frames
are lost or sent again. Over loopback UDP the buffer is the receiver's, and so ours to size.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tiercel.errors import ExecutorError
from tiercel.ros.share import share_directory

_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
DDS_VARIABLES = (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
_DEFAULT_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")

_SHARED_MEMORY = Path("/dev/shm")
_SHARED_MEMORY_NEEDED = 96 << 20  # the profile's segment, and room for the ports
_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")
_BUFFER_NEEDED = 4 << 20  # Linux doubles it, and then it holds a 1080p frame
_BUFFER_WANTED = 32 << 20

BUFFER_ADVICE = f"run `sudo sysctl -w net.core.rmem_max={_BUFFER_WANTED}` and restart the node"


@contextlib.contextmanager
def applied_profile() -> Iterator[str]:
    """Have Fast DDS load our profile, unless the user has their own. Yields any warning."""
    if _own_profile():
        yield ""
    elif shortage := _shared_memory_shortage():
        yield shortage
    else:
        # Shared memory is writable even where the rest of the file system is not.
        with tempfile.NamedTemporaryFile("w", prefix="tiercel_dds_", dir=_SHARED_MEMORY) as file:
            print(fitted_profile(_buffer_limit()), file=file, flush=True)
            os.environ[_variable()] = file.name
            try:
                yield ""
            finally:
                os.environ.pop(_variable(), None)


def fitted_profile(buffer_limit: int) -> str:
    transport = ""
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        transport += "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
    if buffer_limit >= _BUFFER_NEEDED:
        transport += f"<receiveBufferSize>{min(buffer_limit, _BUFFER_WANTED)}</receiveBufferSize>"
        reader = "<unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>"
    else:
        # Fragments will be lost, so ask for them at once and not after 5 ms.
        delay = "heartbeat_response_delay" if _is_fast_dds_3() else "heartbeatResponseDelay"
        reader = f"<times><{delay}><sec>0</sec><nanosec>0</nanosec></{delay}></times>"
    readers = (
        f'<data_reader profile_name="frames" is_default_profile="true">{reader}</data_reader>'
        # ROS gives this reader a port of its own, which a locator would forbid.
        '<data_reader profile_name="ros_discovery_info"><times/></data_reader>'
    )
    text = _shipped().read_text()
    text = text.replace("<type>UDPv4</type>", f"<type>UDPv4</type>{transport}")
    return text.replace("</profiles>", f"{readers}</profiles>")


def describe_profile() -> str:
    if own := _own_profile():
        return f"yours, from {own}"
    if shortage := _shared_memory_shortage():
        raise ExecutorError(shortage)
    return f"ours; to give it to a camera driver, export {_variable()}={_shipped()}"


def describe_buffers() -> str:
    limit = _buffer_limit()
    if limit < _BUFFER_NEEDED:
        raise ExecutorError(
            f"sockets may hold {limit >> 10} kB, so frames from a stock camera driver come late "
            f"or, if best effort, seldom: {BUFFER_ADVICE}"
        )
    beyond = "" if limit >= _BUFFER_WANTED else f"; for frames over 1080p {BUFFER_ADVICE}"
    return f"sockets may hold {limit >> 20} MB{beyond}"


def _own_profile() -> str:
    found = [name for name in DDS_VARIABLES if os.environ.get(name)]
    return next(iter(found + [name for name in _DEFAULT_FILES if Path(name).exists()]), "")


def _shared_memory_shortage() -> str:
    free = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else 0
    if free >= _SHARED_MEMORY_NEEDED:
        return ""
    return (
        f"{_SHARED_MEMORY} has {free >> 20} MB free and our DDS profile needs "
        f"{_SHARED_MEMORY_NEEDED >> 20} MB a node, so it is off and large frames will be slow: "
        "in Docker pass --shm-size=1g"
    )


def _buffer_limit() -> int:
    """Older kernels hide it inside containers."""
    return int(_BUFFER_LIMIT.read_text()) if _BUFFER_LIMIT.exists() else 0


def _shipped() -> Path:
    return share_directory() / "config" / "fastdds.xml"


def _variable() -> str:
    return _PROFILE_VARIABLES[0 if _is_fast_dds_3() else 1]


def _is_fast_dds_3() -> bool:
    """It came with Kilted, as this package did, and renamed a variable and some elements."""
    from ament_index_python.packages import get_packages_with_prefixes

    return "rmw_security_common" in get_packages_with_prefixes()
