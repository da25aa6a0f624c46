"""Tiny ONNX detectors that really look at their picture, in each family's form.

They box all white pixels as `white`, and all red ones as `red`. Each undoes its family's own
preprocessing first, so a wrong channel order or scale makes it miss.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LABELS = ("white", "red")
SCORES = (0.9, 0.8)
WHITE, RED = (255, 255, 255), (0, 0, 255)

_IMAGENET = np.multiply((0.485, 0.456, 0.406), 255), np.multiply((0.229, 0.224, 0.225), 255)
_LEVELS = {
    **dict.fromkeys(("yolox", "yolox_decoded"), (0, 1)),
    **dict.fromkeys(("yolox_legacy", "detr", "rf_detr", "deformable_detr"), _IMAGENET),
}
_GRID_FORMS = (
    *("yolov5", "yolov6", "yolov8", "yolov8_transposed"),
    *("yolox", "yolox_decoded", "yolox_legacy"),
)


def square_frame(box=None, size=(640, 480), colour=WHITE):
    """A dark frame, with `box` (x, y, width, height) filled."""
    frame = np.full((size[1], size[0], 3), 30, np.uint8)
    if box:
        x, y, width, height = box
        frame[y : y + height, x : x + width] = colour
    return frame


def square_detector(
    path,
    form="yolov8",
    size=(128, 128),
    *,
    dtype=np.float32,
    batch=1,
    channels_last=False,
    metadata=None,
):
    """Write a model and return its path. `size=None` takes any size, in forms without a grid."""
    graph = _Graph()
    width, height = size or ("width", "height")
    shape = (batch, height, width, 3) if channels_last else (batch, 3, height, width)
    picture = graph.input("images", dtype, shape).then("Cast", to=TensorProto.FLOAT)
    if channels_last:
        picture = picture.then("Transpose", perm=(0, 3, 1, 2))
    mean, deviation = (0, 1) if dtype == np.uint8 else _LEVELS.get(form, (0, 255))
    picture = picture.pick(0) * np.reshape(deviation, (-1, 1, 1)) + np.reshape(mean, (-1, 1, 1))
    order = (2, 1, 0) if form in ("yolox", "yolox_decoded") else (0, 1, 2)
    red, green, blue = (picture.pick(channel) for channel in order)
    # The upper bound catches pixels that were not divided as the family expects.
    lit = red.above(160) * (1 - red.above(260))
    masks = lit * green.above(140) * blue.above(140), lit * (1 - blue.above(90))
    boxes = graph.join([_bounds(mask) for mask in masks], axis=0)
    seen = graph.join([mask.largest((0, 1)) for mask in masks], axis=0)
    if form in _GRID_FORMS:
        outputs = _grid_outputs(form, boxes, seen, size)
    else:
        outputs = _list_outputs(form, boxes, seen, red.sides())
    names = {"names": str(dict(enumerate(LABELS)))}
    return graph.save(path, outputs, names if metadata is None else metadata)


def convolutional_yolox(path, size=(256, 256), batch=1):
    """A raw YOLOX with one class, which reports each 32-pixel cell that is wholly white."""
    graph = _Graph()
    picture = graph.input("images", np.float32, (batch, 3, size[1], size[0]))
    levels = []
    for stride in (8, 16, 32):
        weights = np.zeros((6, 3, stride, stride))
        weights[4] = (stride == 32) / (255 * weights[4].size)
        level = picture.then("Conv", weights, [0.5, 0.5, 0, 0, 0, 0.9], strides=(stride, stride))
        levels.append(
            level.then("Pow", np.reshape([1, 1, 1, 1, 20, 1], (6, 1, 1))).shaped(0, 6, -1)
        )
    table = graph.join(levels, axis=2).then("Transpose", perm=(0, 2, 1))
    return graph.save(path, {"output": table}, {})


def dpu_yolo(path, form="yolox", size=(96, 64), activation="silu", spoil=lambda maps: maps):
    """A YOLO of the DPU's operators, with one class: each 32-pixel cell that is wholly white.

    Its first channel carries the whiteness. The others are random, and only nudge the boxes.
    `spoil` may put something else in the middle of it.
    """
    graph, rng, (width, height) = _Graph(), np.random.default_rng(0), size
    picture = graph.input("images", np.float32, (1, 3, height, width))

    def conv(maps, shape, own, groups=1, stride=1, bias=0):
        """`own` is the first channel's kernel, on the first channel of its input."""
        weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape) * np.abs(own).sum() ** 0.8
        weights[0], biases = 0, np.r_[bias, rng.normal(0, 0.3, shape[0] - 1)]
        weights[0, 0] = own
        pads = ((shape[2] - stride + 1) // 2,) * 4
        maps = maps.then("Conv", weights, biases, strides=(stride,) * 2, pads=pads, group=groups)
        if activation == "silu":
            return maps * maps.then("Sigmoid")
        leaky = activation == "leaky" and groups == 1
        return maps.then("LeakyRelu", alpha=0.1) if leaky else maps.then("Relu")

    centre, mean = np.pad([[1]], 1), np.full((2, 2), 1 / 4)
    if form.startswith("yolox"):
        ends, axes, steps = (tuple(np.int64(x)) for x in ([9999] * 2, [2, 3], [2, 2]))
        starts = (tuple(np.int64(x)) for x in ([0, 0], [1, 0], [0, 1], [1, 1]))
        focus = graph.join([picture.then("Slice", x, ends, axes, steps) for x in starts])
        level = {"yolox": (5 / 255, 0), "yolox_legacy": (1.15, 2.4)}[form]
        maps = conv(focus, (8, 12, 3, 3), centre * level[0], bias=level[1])
    else:
        maps = conv(picture, (8, 3, 6, 6), np.pad(mean, 2) * 5, stride=2)
    maps = conv(spoil(maps), (8, 8, 2, 2), mean, stride=2)
    first, second = graph.split(conv(maps, (8, 8, 2, 2), mean, stride=2))
    maps = graph.join([first, second + conv(second, (4, 1, 3, 3), centre, groups=4)])
    middle = conv(maps, (8, 8, 2, 2), mean, stride=2)
    coarse = conv(middle, (8, 8, 2, 2), mean, stride=2)
    coarse = graph.join([coarse, coarse.then("MaxPool", kernel_shape=(3, 3), pads=(1,) * 4)])
    repeating = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    enlarged = coarse.then("Resize", _Value(graph, ""), [1, 1, 2, 2], **repeating)
    levels = [(maps, 8), (graph.join([middle, enlarged]), 24), (coarse, 16)]
    tables = []
    for maps, channels in levels:
        weights, biases = rng.normal(0, 0.004, (6, channels, 1, 1)), [0.5, 0.5, 0, 0, -8, 3]
        weights[4, 0] = 2.2 * (maps is coarse)
        tables.append(maps.then("Conv", weights, biases).shaped(1, 6, -1))
    table, grid = graph.join(tables, axis=2), cells(size).T
    boxes, scores = table.pick([0, 1, 2, 3], axis=1), table.pick([4, 5], axis=1).then("Sigmoid")
    if form == "yolov8":
        centres, sides = boxes.pick([0, 1], axis=1) + grid[:2], boxes.pick([2, 3], axis=1)
        boxes = graph.join([centres, sides.then("Exp")]) * grid[2]
        return graph.save(path, {"output0": graph.join([boxes, scores.pick([0], axis=1)])}, {})
    return graph.save(
        path, {"output": graph.join([boxes, scores]).then("Transpose", perm=(0, 2, 1))}, {}
    )


def cell_frames(count, seed=0, size=(96, 64)):
    """Dim colours, with two white cells in each."""
    rng, frames = np.random.default_rng(seed), []
    for _ in range(count):
        frame = (
            rng.integers(0, 110, (size[1] // 4, size[0] // 4, 3), np.uint8)
            .repeat(4, 0)
            .repeat(4, 1)
        )
        for cell in rng.choice(size[0] * size[1] // 32**2, 2, replace=False):
            top, left = np.multiply(divmod(cell, size[0] // 32), 32)
            frame[top : top + 32, left : left + 32] = WHITE
        frames.append(frame)
    return frames


def constant_model(path, outputs, inputs=None, metadata=None):
    """A model that returns `outputs`, whatever it is given."""
    graph = _Graph()
    for name, shape in (inputs or {"images": (1, 3, 64, 64)}).items():
        graph.input(name, np.float32, shape)
    values = {name: graph.constant(value) for name, value in outputs.items()}
    return graph.save(path, values, metadata or {})


def cells(size):
    """The column, row and stride of each of a YOLO's cells."""
    levels = [
        (np.mgrid[: size[1] // stride, : size[0] // stride], stride) for stride in (8, 16, 32)
    ]
    return np.vstack(
        [np.c_[x.ravel(), y.ravel(), np.full(x.size, stride)] for (y, x), stride in levels]
    )


def _bounds(mask):
    """One row: the centre and sides of the marked pixels."""
    ends = []
    for axis in (0, 1):
        line = mask.largest((axis,)).shaped(1, -1)
        places = (line * 0 + 1).then("CumSum", np.int64(1))
        end = (line * places).largest((1,))
        start = places.largest((1,)) - (line * (places.largest((1,)) + 1 - places)).largest((1,))
        ends.append(((start + end) / 2, (end - start).then("Max", 1.0)))
    (x, width), (y, height) = ends
    return mask.graph.join([x, y, width, height])


def _grid_outputs(form, boxes, seen, size):
    """The first four cells report each object twice, the second time a pixel off and less sure."""
    graph, grid = boxes.graph, np.tile(cells(size), (3 if form == "yolov5" else 1, 1))
    boxes = graph.join([boxes, boxes + np.array([1, 0, 0, 0])], axis=0)
    scores = graph.join([seen * np.diag(SCORES), seen * np.diag(SCORES) * 0.9], axis=0)
    blank = np.c_[(grid[:, :2] + 0.5) * grid[:, 2:], grid[:, 2], grid[:, 2]]
    if form in ("yolox", "yolox_legacy"):
        centres, sides = boxes.pick([0, 1], axis=1) / 8, boxes.pick([2, 3], axis=1) / 8
        boxes, blank = graph.join([centres - grid[:4, :2], sides.then("Log")]), blank * 0 + 0.5
    boxes = graph.join([boxes, blank[4:]], axis=0)
    scores = graph.join([scores, np.full((len(grid) - 4, 2), 0.001)], axis=0)
    if form.startswith("yolov8"):
        table = graph.join([boxes, scores])
    else:
        objectness = 1 if form == "yolov6" else 0.95
        table = graph.join([boxes, np.full((len(grid), 1), objectness), scores / objectness])
    if form == "yolov8":
        table = table.then("Transpose")
    return {"output" if form.startswith("yolox") else "output0": table.batched()}


def _list_outputs(form, boxes, seen, sides):
    graph, classes = boxes.graph, np.array([[0], [1]])
    shares = boxes / graph.join([sides, sides])
    chances = seen * np.diag(SCORES) + 1e-6
    scores = chances.largest((1,))
    logits = (chances / (1 - chances)).then("Log")
    to_corners = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    corners = boxes.then("MatMul", to_corners)
    if form == "yolov7_nms":
        return {"output": graph.join([classes * 0, corners, classes, scores])}
    if form == "rtdetr_deployed":
        wanted = graph.input("orig_target_sizes", np.int64, (1, 2))
        wanted = wanted.then("Cast", to=TensorProto.FLOAT)
        return {
            "labels": graph.constant(classes.T).then("Cast", to=TensorProto.INT64),
            "boxes": (shares.then("MatMul", to_corners) * graph.join([wanted, wanted])).batched(),
            "scores": scores.shaped(1, -1),
        }
    if form in ("detr", "deformable_detr"):
        mask = graph.input("pixel_mask", np.int64, (1, "height", "width"))
        shares = shares * mask.then("Cast", to=TensorProto.FLOAT).then("ReduceMin", keepdims=0)
    softmax = graph.join([chances, 1 - scores]).then("Log") + 5
    outputs = {
        "end_to_end": {"output0": graph.join([corners, scores, classes])},
        "rtdetr_listed": {"output0": graph.join([shares, scores, classes])},
        "rtdetr_joined": {"output0": graph.join([shares, chances])},
        "rtdetr": {"logits": logits, "pred_boxes": shares},
        "deformable_detr": {"logits": logits, "pred_boxes": shares},
        "rf_detr": {"dets": shares, "labels": logits},
        "detr": {"logits": softmax, "pred_boxes": shares},
    }[form]
    return {name: each.batched() for name, each in outputs.items()}


class _Graph:
    def __init__(self):
        self._nodes, self._inputs = [], []

    def input(self, name, dtype, shape):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return _Value(self, name)

    def constant(self, value):
        """A float32, unless it is made of `np.int64` itself: a scalar, or a tuple of them."""
        first = value[0] if isinstance(value, tuple) else value
        array = np.asarray(value, np.int64 if isinstance(first, np.int64) else np.float32)
        return self.apply("Constant", value=numpy_helper.from_array(array))

    def apply(self, operator, *operands, **attributes):
        names = [(x if isinstance(x, _Value) else self.constant(x)).name for x in operands]
        result = _Value(self, f"value{len(self._nodes)}")
        self._nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def join(self, parts, axis=1):
        return self.apply("Concat", *parts, axis=axis)

    def split(self, value):
        halves = [_Value(self, f"value{len(self._nodes)}{half}") for half in "ab"]
        self._nodes.append(
            helper.make_node("Split", [value.name], [x.name for x in halves], axis=1)
        )
        return halves

    def save(self, path, outputs, metadata):
        named = [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes + named, "tiny", self._inputs, declared)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, metadata)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def _operator(name, flipped=False):
    return lambda a, b: a.graph.apply(name, *((b, a) if flipped else (a, b)))


class _Value:
    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __rsub__ = _operator("Sub", flipped=True)

    def __init__(self, graph, name):
        self.graph, self.name = graph, name

    def then(self, operator, *operands, **attributes):
        return self.graph.apply(operator, self, *operands, **attributes)

    def pick(self, indices, axis=0):
        whole = tuple(np.int64(indices)) if isinstance(indices, list) else np.int64(indices)
        return self.then("Gather", whole, axis=axis)

    def shaped(self, *shape):
        return self.then("Reshape", tuple(np.int64(shape)))

    def batched(self):
        return self.then("Unsqueeze", (np.int64(0),))

    def above(self, level):
        return self.then("Greater", level).then("Cast", to=TensorProto.FLOAT)

    def largest(self, axes):
        return self.then("ReduceMax", axes=axes)

    def sides(self):
        """One row: this plane's width and height."""
        return self.then("Shape").pick([1, 0]).then("Cast", to=TensorProto.FLOAT).shaped(1, 2)
