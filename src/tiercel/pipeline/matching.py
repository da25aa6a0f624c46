"""Decide whether an offered box shows a target that is tracked already."""

from collections.abc import Iterable

from tiercel.box import Box
from tiercel.pipeline.history import Moment
from tiercel.pipeline.target import Target
from tiercel.tracking.track import TrackState

_NO_CLASS = ("", "foreground")
_SAME = 0.5  # the overlap at which two boxes are one object
_CONFIRMING, _WHOLE, _OUTGROWN = 0.3, 0.9, 1.3  # of a target's area
_GROWING_FRAMES = 15


def shows(box: Box, label: str, target: Target, place: Box) -> bool:
    """Whether `box` is the target that was at `place`."""
    alike = box.iou(place) >= _SAME
    if target.track.state is TrackState.LOST:
        return alike and _same_class(label, target)
    if target.offered and label != target.label and not {label, target.label} & {*_NO_CLASS}:
        return alike and target.in_sight  # a bag within its person is an object of its own
    # Blobs split and merge, so a part of a target, or a box round it, is that target.
    return alike or box.overlap(place) >= _SAME * min(box.area, place.area)


def is_better(box: Box, label: str, moment: Moment, target: Target, place: Box) -> bool:
    """Whether the target should start again, under its id, on a box that shows it."""
    growth = box.area / place.area
    if not target.in_sight:
        # A blob may be whatever hides it, and a smaller box is only the part that still shows.
        return _same_class(label, target) and _WHOLE <= growth <= 1 / _SAME
    if not target.offered:
        return False
    # An object that comes into view is first offered as a sliver. Later growth is a merger.
    if target.started_cut_off and not moment.cuts_off(box) and _WHOLE <= growth <= _OUTGROWN:
        return True
    growing = target.started_cut_off or moment.number - target.started_at < _GROWING_FRAMES
    return growing and growth > _OUTGROWN


def confirms(boxes: Iterable[Box], place: Box) -> bool:
    return sum(box.overlap(place) for box in boxes) >= _CONFIRMING * place.area


def _same_class(label: str, target: Target) -> bool:
    return label == target.label and label not in _NO_CLASS
