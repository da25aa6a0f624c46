"""The float network as ONNX files, for other runtimes."""

import dataclasses
import json
from pathlib import Path

from tiercel.models.model import Model
from tiercel.models.onnx_float import float_graph
from tiercel.outputs import new_output


def export_onnx(model: Model, out: Path) -> list[str]:
    """Write a folder with a graph for each part and what joins them. Returns the files' names."""
    graph = model.graph
    joints = {
        "constants": dataclasses.asdict(model.constants),
        "correlations": {layer.name: layer.inputs for layer in graph.part("correlation")},
        "cls": graph.cls,
        "loc": graph.loc,
    }
    with new_output(out) as draft:
        draft.mkdir()
        for part in graph.learned_parts:
            (draft / f"{part}.onnx").write_bytes(float_graph(model, part))
        (draft / "network.json").write_text(json.dumps(joints, indent=1))
        return sorted(path.name for path in draft.iterdir())
