"""Start the foreground node, and any other node that the parameter file has a section for."""

import atexit
import shutil
import tempfile
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from tiercel.pipeline.graph import read_graph
from tiercel.ros.share import share_directory

# Launch arguments that set a parameter of every node that has it, unless they are left empty.
SHORTCUTS = {
    "image_topic": "The camera's Image or CompressedImage topic.",
    "executor": "Where the heavy steps run.",
    "lossless": "Process every frame, for bag tests.",
    "use_sim_time": "Follow /clock.",
}


def generate_launch_description() -> LaunchDescription:
    config = share_directory() / "config" / "foreground.yaml"
    arguments = [
        DeclareLaunchArgument("params_file", default_value=str(config), description="Parameters."),
        DeclareLaunchArgument("namespace", default_value="", description="The nodes' namespace."),
    ]
    arguments += [
        DeclareLaunchArgument(name, default_value="", description=text)
        for name, text in SHORTCUTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start_nodes)])


def start_nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    changes = {name: given[name] for name in SHORTCUTS if given[name]}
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
        for node in read_graph(Path(given["params_file"]), "foreground", changes)
    ]
