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

from tiercel.pipeline.graph import read_graph
from tiercel.pipeline.node_settings import declarations_of
from tiercel.ros.share import share_directory


def describe_launch(kind: str, shortcuts: Sequence[str]) -> Any:
    """Start `kind` and the file's other nodes. A shortcut is a parameter given as an argument."""
    config = share_directory() / "config" / f"{kind}.yaml"
    texts = {name: declarations_of(kind)[name].help for name in shortcuts}
    texts["use_sim_time"] = "Follow /clock."

    def start_nodes(context: Any) -> list[Any]:
        given = context.launch_configurations
        changes = {name: given[name] for name in texts if given[name]}
        folder = Path(tempfile.mkdtemp(prefix="tiercel-"))
        atexit.register(shutil.rmtree, folder)
        return [
            Node(
                package="tiercel_perception",
                executable=node.kind,
                name=node.name,
                namespace="/".join(filter(None, (given["namespace"], node.namespace))) or None,
                parameters=[node.write_parameters(folder)],
                output="screen",
            )
            for node in read_graph(Path(given["params_file"]), kind, changes)
        ]

    arguments = [
        ("params_file", str(config), "A parameter file; each section starts a node."),
        ("namespace", "", "The nodes' namespace."),
        *((name, "", text) for name, text in texts.items()),
    ]
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, default, text in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_nodes)])
