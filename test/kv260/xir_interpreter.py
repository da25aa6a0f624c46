"""XIR's operators by their definitions, in float64, which holds every sum exactly.

The runner plug-in calls this in the DPU's place. It shares no code with Tiercel's reference.
"""

# ruff: noqa: A002, A006 - `input` is XIR's name for an operand

import os
import signal

import numpy as np


def execute(subgraph, inputs):
    """From int8 bytes to int8 bytes, by the names of tensors."""
    graph, values = subgraph.get_graph(), {}
    if subgraph.has_attr("fault"):
        _fail(subgraph)
    for op in graph.toposort():
        tensor = op.get_output_tensor()
        if tensor.name in inputs:
            integers = np.frombuffer(inputs[tensor.name], np.int8).reshape(tensor.dims)
            values[op.get_name()] = integers * _unit(tensor)
        elif subgraph.has_op(op):
            sources = {
                key: [values[each.get_name()] for each in ops]
                for key, ops in op.get_input_ops().items()
            }
            result = _OPERATORS[op.get_type()](op.get_attrs(), **sources)
            assert list(result.shape) == tensor.dims, op.get_name()
            values[op.get_name()] = result
    return {
        tensor.name: (values[tensor.producer.get_name()] / _unit(tensor)).astype("i1").tobytes()
        for tensor in subgraph.get_output_tensors()
    }


def _fail(subgraph):
    """The first run is the driver's own trial."""
    if subgraph.has_attr("has_run"):
        os.kill(os.getpid(), getattr(signal, subgraph.get_attr("fault")))
    subgraph.set_attr("has_run", True)


def _unit(tensor):
    return 2.0 ** -tensor.get_attr("fix_point")


def _fix(attributes, input):
    assert (attributes["round_mode"], attributes["bit_width"]) == ("DPU_ROUND", 8)
    scale = 2.0 ** attributes["fix_point"]
    return np.floor(input[0] * scale + 0.5).clip(-128, 127) / scale


def _taps(attributes, maps, fill):
    """For each place in the kernel, what it meets at every output pixel."""
    assert attributes["pad_mode"] == "FLOOR"
    left, right, top, bottom = attributes["pad"]
    maps = np.pad(maps, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=fill)
    (width, height), (across, down) = attributes["kernel"], attributes["stride"]
    gap_x, gap_y = attributes.get("dilation", (1, 1))
    rows, columns = maps.shape[1] - (height - 1) * gap_y, maps.shape[2] - (width - 1) * gap_x
    for y, x in np.ndindex(height, width):
        yield y, x, maps[:, y * gap_y :, x * gap_x :][:, :rows:down, :columns:across]


def _convolution(product):
    def convolve(attributes, input, weights, bias):
        taps = _taps(attributes, input[0], 0)
        return sum(product(tap, weights[0][:, y, x]) for y, x, tap in taps) + bias[0]

    return convolve


def _resize(attributes, input, size):
    assert (attributes["mode"], size) == ("NEAREST", [])
    across, down = map(int, attributes["scale"])
    return np.kron(input[0], np.ones((1, down, across, 1)))


def _constant(attributes):
    return np.frombuffer(attributes["data"], "f4").reshape(attributes["shape"]).astype("f8")


def _multiply(_, input):
    """Rounded to XIR's float32, in which a hard sigmoid times the DPU's scale is exact."""
    return (input[0] * input[1]).astype("f4").astype("f8")


_OPERATORS = {
    "add": lambda _, input: input[0] + input[1],
    "concat": lambda attributes, input: np.concatenate(input, attributes["axis"]),
    "const": _constant,
    "conv2d": _convolution(lambda tap, weights: tap @ weights.T),
    "depthwise-conv2d": _convolution(lambda tap, weights: tap * weights[0]),
    "fix": _fix,
    "fix2float": lambda _, input: input[0],
    "float2fix": _fix,
    "hard-sigmoid": lambda _, input: (input[0] + 3).clip(0, 6) / 6,
    "leaky-relu": lambda attributes, input: np.maximum(input[0], input[0] * attributes["alpha"]),
    "maxpool2d": lambda attributes, input: np.max(
        [tap for _, _, tap in _taps(attributes, input[0], -np.inf)], axis=0
    ),
    "mul": _multiply,
    "relu": lambda _, input: input[0].clip(min=0),
    "relu6": lambda _, input: input[0].clip(0, 6),
    "resize": _resize,
}
