"""`tiercel node` and `tiercel run`: nodes for machines without `ros2 run` and `ros2 launch`."""

from pathlib import Path
from typing import Annotated

import typer

from tiercel.cli.options import Duration
from tiercel.pipeline.node_settings import NODE_SETTINGS

_NAME_HELP = f"One of {', '.join(NODE_SETTINGS)}; or perception, and the nodes that it hosts."


def node(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help=_NAME_HELP)],
) -> None:
    """Run one node, as `ros2 run tiercel_perception NAME` does. --ros-args may follow."""
    from tiercel.ros.main import run_node

    raise typer.Exit(run_node(name, context.args))


def run(
    config: Annotated[Path, typer.Argument(help="A ROS parameter file with a section a node.")],
    duration: Duration = 0,
    one_process: Annotated[
        bool, typer.Option("--one-process", help="Share a process, and receive each frame once.")
    ] = False,
) -> None:
    """Start the nodes of a configuration, as `ros2 launch` does, until Ctrl-C."""
    from tiercel.pipeline.graph import read_graph
    from tiercel.ros.processes import run_graph

    run_graph(read_graph(config), duration, one_process=one_process)
