"""The nodes that the demo and a replay run unless they are given others."""

from pathlib import Path

from tiercel.pipeline.graph import GraphNode, read_graph
from tiercel.ros.share import share_directory

_PATIENT_DEADLINE = 10.0  # seconds, so that a large model is not refused


def stock_graph(*, calibrated: bool, model: Path | None = None) -> list[GraphNode]:
    """Tracks start from a detector's boxes if there is a model, and else from moving blobs."""
    config = share_directory() / "config"
    changes = {"targets_topic": "scheduler/image/boxes"} if model else {}
    nodes = read_graph(config / "track_foreground.yaml", changes=changes)
    if calibrated:
        nodes += read_graph(config / "initializer.yaml")
    if model:
        changes = {"model": str(model), "image_topics": "image", "deadline": str(_PATIENT_DEADLINE)}
        nodes += read_graph(config / "scheduler.yaml", changes=changes)
    return nodes
