"""Run a node, or `perception` with several, as a process: what `ros2 run` starts."""

import contextlib
import gc
import itertools
import os
import sys
import threading
from collections.abc import Iterator, Sequence

from tiercel.errors import SettingError, TiercelError
from tiercel.frames.redaction import redact
from tiercel.pipeline.hosting import HOST, hosted_nodes
from tiercel.pipeline.node_settings import NODE_SETTINGS
from tiercel.realtime.process import tune_allocator
from tiercel.realtime.signals import stop_requests
from tiercel.ros.dds_profile import applied_profile
from tiercel.ros.environment import require_ros
from tiercel.settings import refuse_unknown


def run_node(kind: str, arguments: Sequence[str] | None = None) -> int:
    """Run until the node ends or is interrupted, and return the exit code."""
    try:
        with stop_requests() as stop:
            refuse_unknown([kind], [*NODE_SETTINGS, HOST], "node")
            return _run(kind, sys.argv[1:] if arguments is None else arguments, stop)
    except KeyboardInterrupt:  # a stop request has ended the compiler
        return 0
    except ImportError as error:
        print(f"{kind}: {sys.executable} lacks a dependency: {error}", file=sys.stderr)
    except TiercelError as error:
        print(f"{kind}: {redact(str(error))}", file=sys.stderr)
    return 1


@contextlib.contextmanager
def ros_context(arguments: Sequence[str] = (), *, tuned: bool = True) -> Iterator[str]:
    """Start ROS 2 for this process. Yields any warning about its set-up."""
    require_ros()
    import rclpy
    from rclpy.signals import SignalHandlerOptions
    from rclpy.utilities import remove_ros_args

    words = ["tiercel", *arguments]
    if not _can_write_logs():  # ROS would refuse to start
        words[1:1] = ["--ros-args", "--disable-external-lib-logs", "--"]
    with contextlib.ExitStack() as stack:
        warning = ""
        if tuned:
            tune_allocator()
            warning = stack.enter_context(applied_profile())
        try:
            rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise SettingError(f"ROS 2 did not start: {error}") from None
        stack.callback(rclpy.try_shutdown)
        if stray := remove_ros_args(words)[1:]:
            raise SettingError(f"unexpected {' '.join(stray)}: put --ros-args before ROS options")
        yield warning


def _can_write_logs() -> bool:
    from rclpy.logging import get_logging_directory

    with contextlib.suppress(OSError, RuntimeError):  # the latter if there is no home at all
        (folder := get_logging_directory()).mkdir(parents=True, exist_ok=True)
        return os.access(folder, os.W_OK)
    return False


def _run(kind: str, arguments: Sequence[str], stop: threading.Event) -> int:
    hosted = []
    if kind == HOST:
        names = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
        hosted, arguments = hosted_nodes(names), arguments[len(names) :]
    # Read when OpenCV loads. Its idle threads would spin, on cores that the workers need.
    os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
    gc.disable()  # imports leave little garbage, and looking for it takes a tenth of a start
    with ros_context(arguments) as warning:
        from tiercel.ros.host import Host

        with contextlib.closing(Host()) as host:
            if not hosted:
                host.add(kind)
            for node, parameters in hosted:
                host.add_named(node, parameters, arguments)
            gc.freeze()
            gc.enable()
            return host.run(stop, warning)
