"""Stands in for `vai_c_xir`, which only AMD's container has. It makes no instructions.

It only parts the graph between devices, and adds the attributes that VART looks for.
"""

import argparse
import ctypes
import json
import sysconfig
from pathlib import Path

import xir

PLUG_IN = Path(sysconfig.get_path("platlib")) / "dpu_stand_in" / "libvart-dpu-runner.so"


def compile_graph(source, out, fingerprint, on_cpu=()):
    """The maps at the DPU's edges become int8. Operators of the kinds `on_cpu` are left off it."""
    original, graph = xir.Graph.deserialize(str(source)), xir.Graph("compiled")
    made, devices = {}, {}
    for op in original.toposort():
        name, kind, attributes = op.get_name(), op.get_type(), op.get_attrs()
        inputs = {key: [made[x.get_name()] for x in ops] for key, ops in op.get_input_ops().items()}
        enters = kind == "fix" and inputs["input"][0].get_type() == "data"
        if enters or not op.get_fanout_num():
            integers = graph.create_op(f"{name}(suffix)", "float2fix", attributes, inputs)
            integers.get_output_tensor().set_attr("fix_point", attributes["fix_point"])
            made[name] = graph.create_op(name, "fix2float", attributes, {"input": [integers]})
            devices |= {integers: "USER"} if enters else {made[name]: "CPU"}
        else:
            made[name] = graph.create_op(name, kind, attributes, inputs)
        if kind == "data" or kind in on_cpu:
            devices[made[name]] = "USER" if kind == "data" else "CPU"
    root = graph.get_root_subgraph()
    root.create_child_subgraph()
    for op, device in devices.items():
        graph.get_leaf_subgraph(op).set_attr("device", device)
    dpu = root.merge_children({each for each in root.get_children() if not each.has_attr("device")})
    dpu.set_attr("device", "DPU")
    dpu.set_attr("runner", {"run": PLUG_IN.name, "ref": "libvart-cpu-runner.so"})
    set_fingerprint(dpu, fingerprint)
    graph.serialize(str(out))


def set_fingerprint(subgraph, value):
    ctypes.PyDLL(str(PLUG_IN)).set_fingerprint(ctypes.py_object(subgraph), ctypes.c_uint64(value))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in "xaon":
        parser.add_argument(f"-{flag}", required=True)
    parser.add_argument("--on-cpu", nargs="*", default=())
    given = parser.parse_args()
    wanted = int(json.loads(Path(given.a).read_text())["fingerprint"], 16)
    compile_graph(given.x, Path(given.o) / f"{given.n}.xmodel", wanted, given.on_cpu)
