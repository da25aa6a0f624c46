"""Run one node as a process: what `ros2 run` and `tiercel node` start."""

import contextlib
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence

from tiercel.errors import SettingError, TiercelError
from tiercel.frames.redaction import redact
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
            refuse_unknown([kind], NODE_SETTINGS, "node")
            return _run(kind, sys.argv[1:] if arguments is None else arguments, stop)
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


def _run(kind: str, arguments: Sequence[str], stop: threading.Event) -> int:
    with ros_context(arguments) as warning:
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.impl.implementation_singleton import rclpy_implementation

        from tiercel.ros.base_node import BaseNode

        module = importlib.import_module(f"tiercel.ros.{kind}_node")
        node: BaseNode = getattr(module, f"{kind.capitalize()}Node")()
        executor = SingleThreadedExecutor()
        try:
            if warning:
                node.notices.warn(warning, standing=True)
            executor.add_node(node)
            if not stop.is_set():
                node.autostart()
            while node.exit_code is None and not stop.is_set():
                try:
                    executor.spin_once()  # the node's timer wakes it ten times a second
                except rclpy_implementation.RCLError as error:
                    # Before Kilted, a request for an impossible transition raises here.
                    node.notices.warn(str(error))
        finally:
            executor.shutdown()
            node.close()
        return node.exit_code or 0
