"""What every launch file does: start the nodes of a parameter file. It needs `launch_ros`."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node

from tiercel.pipeline.graph import GraphNode, read_graph
from tiercel.pipeline.hosting import HOST, host_arguments, separated
from tiercel.pipeline.node_settings import NODE_SETTINGS, declarations_of
from tiercel.ros.share import share_directory
from tiercel.settings import Declaration

_PACKAGE = "tiercel_perception"
_SWITCH = Declaration(False, "A launch argument")


def describe_launch(name: str, shortcuts: Sequence[str], *, one_process: bool = False) -> Any:
    """Start config/`name`.yaml. A shortcut is a parameter that can be given as an argument.

    If `name` is a kind of node, that node starts whichever file is given.
    """
    configs = share_directory() / "config"
    kind, config = name if name in NODE_SETTINGS else "", configs / f"{name}.yaml"
    declared = [declarations_of(node.kind) for node in read_graph(config)]
    texts = {key: next(each[key].help for each in declared if key in each) for key in shortcuts}
    texts["use_sim_time"] = "Follow /clock."

    def start_nodes(context: Any) -> list[Any]:
        given = context.launch_configurations
        changes = {key: given[key] for key in texts if given[key]}
        nodes = read_graph(Path(given["params_file"]), kind, changes)
        together = _SWITCH.check("one_process", given["one_process"])
        actions = _node_actions(nodes, given["namespace"], together=together)
        if _SWITCH.check("rviz", given["rviz"]):
            actions.append(_rviz_action(configs / "perception.rviz", given))
        return actions

    arguments = [
        ("params_file", str(config), "A parameter file; each section starts a node."),
        ("namespace", "", "The nodes' namespace."),
        *((key, "", text) for key, text in texts.items()),
        ("one_process", str(one_process).lower(), "Share a process, and receive each frame once."),
        ("rviz", "false", "Start RViz with a layout of the results."),
        ("fixed_frame", "camera", "RViz's fixed frame: the images' frame_id, or one tied to it."),
    ]
    declarations = [
        DeclareLaunchArgument(key, default_value=default, description=text)
        for key, default, text in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start_nodes)])


def _node_actions(nodes: Sequence[GraphNode], namespace: str, *, together: bool) -> list[Any]:
    folder = Path(tempfile.mkdtemp(prefix="tiercel-"))
    atexit.register(shutil.rmtree, folder)
    common = {"package": _PACKAGE, "output": "screen"}
    if together:
        arguments = host_arguments(nodes, folder)
        return [Node(executable=HOST, namespace=namespace or None, arguments=arguments, **common)]
    return [
        Node(
            executable=node.kind,
            name=node.name,
            namespace="/".join(filter(None, (namespace, node.namespace))) or None,
            parameters=[node.write_parameters(folder)],
            **common,
        )
        for node in separated(nodes)
    ]


def _rviz_action(layout: Path, given: dict[str, str]) -> Any:
    """The layout's topics are relative, so they follow the namespace."""
    simulated = _SWITCH.check("use_sim_time", given["use_sim_time"] or False)
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or None,
        arguments=["-d", str(layout), "-f", given["fixed_frame"]],
        parameters=[{"use_sim_time": simulated}],
    )
