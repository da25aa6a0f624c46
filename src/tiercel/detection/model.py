"""Work out all that is needed to run a network: its family, size and labels."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tiercel.detection.canvas import Canvas
from tiercel.detection.description import Description, from_metadata, from_transformers_files
from tiercel.detection.heads import GridHead, Head, Size, grid_cells
from tiercel.detection.labels import choose_labels
from tiercel.detection.layouts import LAYOUTS, Layout
from tiercel.detection.network import Network, Tensors
from tiercel.detection.ports import Ports
from tiercel.detection.recognition import Probe, query_outputs, recognise
from tiercel.detection.scaling import Scaling
from tiercel.detection.settings import DetectorSettings
from tiercel.image import MAX_SIDE
from tiercel.models.errors import ModelError


@dataclass(frozen=True)
class Model:
    """A network, and what goes before and after it."""

    network: Network
    layout: str
    scaling: Scaling
    labels: tuple[str, ...]
    ports: Ports
    canvas: Canvas
    file_canvas: Canvas  # for the network as its file declares it
    head: Head


def examine(network: Network, path: Path, settings: DetectorSettings) -> Model:
    """Tries the network on a blank picture."""
    description = from_metadata(network.metadata)
    ports = Ports(network.inputs)
    wanted = settings.wanted_size()
    size = _size(ports, wanted or description.size or Layout.default_size)
    if wanted not in (None, size):
        raise ModelError(
            f"its input is fixed at {size[0]}x{size[1]}: leave input_size empty, or export it again"
        )
    outputs = _run_blank(network, ports, size)
    if query_outputs(outputs) and description.names is None and not description.layout:
        description = from_transformers_files(path)
    given = description.layout if settings.layout == "auto" else settings.layout
    name, head = recognise(Probe(outputs, size, description, ports.extras), given or "auto")
    layout = _adapted(LAYOUTS[name], ports, description)
    size = _size(ports, wanted or description.size or description.bounds or layout.default_size)
    scaling = Scaling(*size, layout.scaling)
    labels = choose_labels(settings.labels, description, head.class_count)
    multiple = 0 if any(ports.fixed_sides) else layout.padded_to
    canvas = file_canvas = Canvas(layout, ports, scaling, multiple)
    if settings.trim_padding and isinstance(head, GridHead) and head.strides:
        with contextlib.suppress(ModelError):  # it keeps its padding
            network = _freed(network, ports, head)
            canvas = Canvas(layout, ports, scaling, max(head.strides))
    return Model(network, name, scaling, labels, ports, canvas, file_canvas, head)


def _freed(network: Network, ports: Ports, head: GridHead) -> Network:
    """A raw YOLOX is all convolutions, so only its declared shapes tie it to one size."""
    freed = network.with_free_size(ports.side_axes)
    trial = 2 * max(head.strides), 3 * max(head.strides)
    rows = _run_blank(freed, ports, trial)[head.output]
    if rows.shape[1:] != (len(grid_cells(trial, head.strides)), 5 + head.class_count):
        raise ModelError("its outputs do not follow its input's size")
    return freed


def _adapted(layout: Layout, ports: Ports, description: Description) -> Layout:
    if layout.scaling == "fit_turned" and (any(ports.fixed_sides) or description.size):
        return replace(layout, scaling="stretch")  # a DETR's boxes are shares of all its canvas
    if description.stride:  # Ultralytics resizes for its RT-DETR as for its YOLOs
        padded_to = description.stride if layout.padded_to > 1 else layout.padded_to
        return replace(layout, antialiased=False, padded_to=padded_to)
    return layout


def _size(ports: Ports, otherwise: Size) -> Size:
    width, height = ports.fixed_sides
    size = width or otherwise[0], height or otherwise[1]
    if not all(0 < side <= MAX_SIDE for side in size):
        raise ModelError(f"its input is {size[0]}x{size[1]}, not 1 to {MAX_SIDE} pixels a side")
    return size


def _run_blank(network: Network, ports: Ports, size: Size) -> Tensors:
    """Half of 1 is a plain, dark or grey picture under every family's normalising."""
    try:
        return network.run(ports.tensors(np.full((3, size[1], size[0]), 0.5, np.float32)))
    except ModelError as error:
        if all(ports.fixed_sides):
            raise
        raise ModelError(
            f"it does not run at {size[0]}x{size[1]}: set input_size to a size that it takes, "
            f"which for a YOLO is a multiple of 32 ({error})"
        ) from None
