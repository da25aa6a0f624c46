"""How each family of networks wants its picture, as its makers prepare it."""

from dataclasses import dataclass, replace

Colour = tuple[float, float, float]

_IMAGENET_MEAN = (0.485 * 255, 0.456 * 255, 0.406 * 255)
_IMAGENET_DEVIATION = (0.229 * 255, 0.224 * 255, 0.225 * 255)


@dataclass(frozen=True)
class Layout:
    """The network is given (pixel - mean) / deviation, with channels in the network's order."""

    scaling: str
    rgb: bool = True
    mean: Colour = (0, 0, 0)
    deviation: Colour = (255, 255, 255)
    centred: bool = False  # else the picture is in the top-left corner
    antialiased: bool = False
    # The rest apply to a network that takes any size.
    default_size: tuple[int, int] = (640, 640)
    padded_to: int = 0  # a multiple of this; 0 is the whole input size


_YOLOV5 = Layout("fit_rounded", centred=True)
_YOLOV8 = replace(_YOLOV5, padded_to=64)  # the largest stride, unless the model names its own
_DETR = Layout(
    "fit_turned",
    mean=_IMAGENET_MEAN,
    deviation=_IMAGENET_DEVIATION,
    antialiased=True,
    default_size=(1333, 800),
    padded_to=1,
)

LAYOUTS = {
    "yolov5": _YOLOV5,
    "yolov8": _YOLOV8,
    "end_to_end": _YOLOV8,
    "yolox": Layout("fit", rgb=False, deviation=(1, 1, 1)),
    "yolox_legacy": Layout("fit", mean=_IMAGENET_MEAN, deviation=_IMAGENET_DEVIATION),
    "detr": _DETR,
    "detr_sigmoid": _DETR,
    "rtdetr": Layout("stretch", antialiased=True),
}
