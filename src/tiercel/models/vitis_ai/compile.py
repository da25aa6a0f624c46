"""Turn each program in programs.zip into an xmodel. For Python 3.7, in Vitis AI 2.5's container.

Its graphs have the form that vai_q_pytorch exports: float operators, each followed by a `fix`. That
tool itself is not run, because it would choose other scales than those that `kv260_sim` checked.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xir

ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "relu": ("relu", {}),
    "relu6": ("relu6", {}),
    "leaky": ("leaky-relu", {"alpha": 26 / 256}),
}
# The DPU multiplies by 2731 / 16384 where a hard sigmoid divides by 6.
GATE_SCALE, GATE_FIX_POINT = 6 * 2731 / 16384, 7


class QuantisedGraph:
    """One program in XIR. Its tensors' names carry the tag by which Tiercel knows them again."""

    def __init__(self, program: dict[str, Any], arrays: Any) -> None:
        self.graph = xir.Graph(program["name"])
        self._program, self._arrays, self._fix_points = program, arrays, program["fix_points"]
        maps = {}
        for name, shape in program["inputs"].items():
            data = self._op(name, "data", {}, shape=[1, *shape], data_type="FLOAT32")
            maps[name] = self._fix(name, data, self._fix_points[name])
        for layer in program["layers"]:
            name = layer["name"]
            result = self._operator(layer, [maps[each] for each in layer["inputs"]])
            if layer["activation"] != "none":
                kind, attributes = ACTIVATIONS[layer["activation"]]
                result = self._op(name, kind, {"input": [result]}, **attributes)
            maps[name] = self._fix(name, result, self._fix_points[name])

    def _operator(self, layer: dict[str, Any], sources: list[Any]) -> Any:
        name, op, inputs = layer["name"], layer["op"], {"input": sources}
        if op == "add":
            return self._op(name, "add", inputs)
        if op == "concat":
            return self._op(name, "concat", inputs, axis=3)
        if op == "upsample":
            corners = {"align_corners": False, "half_pixel_centers": False}
            scale = [float(layer["stride"])] * 2
            return self._op(name, "resize", inputs, scale=scale, mode="NEAREST", **corners)
        if op == "hard_swish":
            return self._hard_swish(name, sources[0])
        window = {
            "kernel": [layer["size"]] * 2,
            "stride": [layer["stride"]] * 2,
            "pad": [layer["padding"]] * 4,
            "pad_mode": "FLOOR",
        }
        if op == "max_pool":
            return self._op(name, "maxpool2d", inputs, **window, **{"global": False})
        # XIR has outputs, height, width, inputs; a depth-wise layer has one output for each input.
        kind, order = (
            ("conv2d", (0, 2, 3, 1)) if op == "conv" else ("depthwise-conv2d", (1, 2, 3, 0))
        )
        inputs["weights"] = [self._parameter(name, "weight", order)]
        inputs["bias"] = [self._parameter(name, "bias", (0,))]
        return self._op(name, kind, inputs, dilation=[layer["dilation"]] * 2, **window)

    def _hard_swish(self, name: str, source: Any) -> Any:
        gate = self._op(name, "hard-sigmoid", {"input": [source]})
        scale = self._constant(f"{name}_scale", np.array([GATE_SCALE]))
        gate = self._op(f"{name}_gate", "mul", {"input": [gate, scale]})
        gate = self._fix(f"{name}_gate", gate, GATE_FIX_POINT)
        return self._op(name, "mul", {"input": [gate, source]})

    def _parameter(self, layer: str, field: str, order: tuple[int, ...]) -> Any:
        integers = self._arrays[f"{self._program['name']}/{layer}.{field}"].transpose(order)
        name, fix_point = f"{layer}_{field}", self._fix_points[f"{layer}.{field}"]
        return self._fix(name, self._constant(name, integers * 2.0**-fix_point), fix_point)

    def _constant(self, name: str, values: Any) -> Any:
        return self.graph.create_const_op(
            self._name(name, "const"), np.ascontiguousarray(values, np.float32)
        )

    def _fix(self, name: str, source: Any, fix_point: int) -> Any:
        form = {"bit_width": 8, "if_signed": True, "round_mode": "DPU_ROUND"}
        return self._op(name, "fix", {"input": [source]}, fix_point=fix_point, **form)

    def _op(self, name: str, kind: str, inputs: dict[str, Any], **attributes: Any) -> Any:
        return self.graph.create_op(self._name(name, kind), kind, attributes, inputs)

    def _name(self, name: str, kind: str) -> str:
        return f"{name}_{self._program['tag']}_{kind.replace('-', '_')}"


def compile_program(program: dict[str, Any], arrays: Any, folder: Path, work: Path) -> None:
    name, quantised = program["name"], work / "quantised.xmodel"
    QuantisedGraph(program, arrays).graph.serialize(str(quantised))
    options = ["-x", str(quantised), "-a", str(folder / "arch.json"), "-o", str(work), "-n", name]
    compiled = work / f"{name}.xmodel"
    if subprocess.run(["vai_c_xir", *options], check=False).returncode or not compiled.exists():
        sys.exit(f"vai_c_xir could not compile {name}")
    graph = xir.Graph.deserialize(str(compiled))
    parts = graph.get_root_subgraph().toposort_child_subgraph()
    on_cpu = {
        op.get_name()
        for part in parts
        if part.get_attr("device") == "CPU"
        for op in part.get_ops()
        if op.get_type() != "fix2float"  # one follows each output
    }
    count = sum(part.get_attr("device") == "DPU" for part in parts)
    if on_cpu or count != 1:
        sys.exit(f"{name} has {count} DPU subgraphs, and leaves {sorted(on_cpu)} to the CPU")
    shutil.move(str(compiled), str(folder / compiled.name))


def main() -> None:
    folder = Path(__file__).resolve().parent
    if not shutil.which("vai_c_xir"):
        sys.exit("vai_c_xir is missing: run this in the Vitis AI 2.5 container, as README.md says")
    with np.load(folder / "programs.zip") as arrays:
        for program in json.loads(arrays["programs.json"])["programs"]:
            with tempfile.TemporaryDirectory(dir=str(folder)) as work:
                compile_program(program, arrays, folder, Path(work))
            print(f"{program['name']}.xmodel is ready")


if __name__ == "__main__":
    main()
