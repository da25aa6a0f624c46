"""`tiercel node` and `tiercel run`: nodes for machines without `ros2 run` and `ros2 launch`."""

from pathlib import Path
from typing import Annotated

import typer

from tiercel.cli.options import Duration
from tiercel.pipeline.node_settings import NODE_SETTINGS


def node(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(NODE_SETTINGS)}.")],
) -> None:
    """Run one node, as `ros2 run tiercel_perception NAME` does. --ros-args may follow."""
    from tiercel.ros.main import run_node

    raise typer.Exit(run_node(name, context.args))


def run(
    config: Annotated[Path, typer.Argument(help="A ROS parameter file with a section a node.")],
    duration: Duration = 0,
) -> None:
    """Start the nodes of a configuration, as `ros2 launch` does, until Ctrl-C."""
    from tiercel.pipeline.graph import read_graph
    from tiercel.ros.processes import run_graph

    run_graph(read_graph(config), duration)
