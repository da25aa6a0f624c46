"""Many targets with stable ids, over any tracker."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tiercel.box import Box
from tiercel.errors import BoxError
from tiercel.image import MAX_SIDE, Image
from tiercel.pipeline.history import FrameHistory, Moment
from tiercel.pipeline.node_settings import TargetSettings
from tiercel.pipeline.target import Target, TargetReport
from tiercel.realtime.clock import StageClock
from tiercel.tracking.track import Tracker, TrackState

MAX_OFFERED = 256  # boxes read from one offer
_OFFERS_KEPT = 8
_CATCH_UP_STEPS = 32  # for each frame, beyond the two that any target may take
_SAME = 0.5  # the overlap at which two boxes are one object
_OUTGROWN = 1.3
_LONGEST_WAIT_NS = 5_000_000_000


class LabelledBox(NamedTuple):
    """What a detector or the foreground node found."""

    box: Box
    label: str = ""


class _Request(NamedTuple):
    stamp_ns: int
    found: LabelledBox


class Targets:
    """Only `offer` may be called while another method runs. `warn` hears of ignored boxes."""

    def __init__(
        self,
        settings: TargetSettings,
        new_tracker: Callable[[], Tracker],
        warn: Callable[[str], None],
    ) -> None:
        self.settings, self._new_tracker, self._warn = settings, new_tracker, warn
        self._ids = itertools.count(1)
        self._offers: deque[tuple[int, Sequence[LabelledBox]]] = deque(maxlen=_OFFERS_KEPT)
        self._targets: dict[int, Target] = {}
        self._waiting: dict[int, _Request] = {}
        self._history = FrameHistory()

    def __len__(self) -> int:
        return len(self._targets) + len(self._waiting)

    @property
    def nbytes(self) -> int:
        return sum(target.tracker.nbytes for target in list(self._targets.values()))

    def reset(self) -> None:
        """End every target; the `initial_boxes` start again on the next frame."""
        self.stop_all()
        self._history = FrameHistory()

    def start(self, box: Box, label: str = "", stamp_ns: int = 0) -> int:
        """Start on the frame of that stamp, or on the newest for 0, and return the new id."""
        self._check_room()
        moment, newest = self._history.at(stamp_ns), self._history.newest
        if moment:
            return self._add(moment, LabelledBox(_checked(box, moment), label), offered=False)
        if newest and stamp_ns - newest.stamp_ns > _LONGEST_WAIT_NS:
            raise BoxError(_from_the_future(stamp_ns, newest))
        box = _checked(box, newest) if newest else Box.checked(box, MAX_SIDE, MAX_SIDE)
        identity = next(self._ids)
        self._waiting[identity] = _Request(stamp_ns, LabelledBox(box, label))
        return identity

    def stop(self, identity: int) -> None:
        if not (self._targets.pop(identity, None) or self._waiting.pop(identity, None)):
            known = ", ".join(map(str, sorted([*self._targets, *self._waiting]))) or "none"
            raise BoxError(f"there is no track {identity}; the ids in use are: {known}")

    def stop_all(self) -> None:
        self._targets.clear()
        self._waiting.clear()
        self._offers.clear()

    def offer(self, found: Sequence[LabelledBox], stamp_ns: int) -> None:
        """Boxes that start tracks with the next frame, unless they are tracked already."""
        self._offers.append((stamp_ns, found[:MAX_OFFERED]))

    def update(self, frame: Image, stamp_ns: int, clock: StageClock) -> list[TargetReport]:
        """Follow every target into `frame`. One that is still catching up is not reported."""
        now = self._history.add(frame, stamp_ns, self.settings.history_frames)
        if now.number == 0:
            for box in self.settings.boxes():
                self._waiting[next(self._ids)] = _Request(0, LabelledBox(box))
        self._start_waiting()
        for target in list(self._targets.values()):
            if target.number == now.number - 1:
                self._step(target, now, clock)
        self._take_offers(now)
        clock.lap("targets")
        self._catch_up(clock)
        for target in list(self._targets.values()):
            if target.lost_seconds > self.settings.lost_timeout:
                del self._targets[target.id]
        current = [each for each in self._targets.values() if each.number == now.number]
        return [each.report() for each in sorted(current, key=lambda each: each.id)]

    def _check_room(self) -> None:
        if len(self) >= self.settings.max_targets:
            raise BoxError(
                f"{len(self)} targets are tracked already: stop one, or raise max_targets"
            )

    def _add(self, moment: Moment, found: LabelledBox, *, offered: bool, identity: int = 0) -> int:
        target = Target(
            identity or next(self._ids), found.label, self._new_tracker(), offered=offered
        )
        target.start(moment, found.box, self.settings.history_frames)
        self._targets[target.id] = target
        return target.id

    def _start_waiting(self) -> None:
        for identity, (stamp_ns, found) in list(self._waiting.items()):
            try:
                if moment := self._history.at(stamp_ns):
                    checked = found._replace(box=_checked(found.box, moment))
                    self._add(moment, checked, offered=False, identity=identity)
            except BoxError as error:
                self._warn(f"track {identity} did not start: {error}")
            else:
                if moment is None:
                    continue
            del self._waiting[identity]

    def _step(self, target: Target, moment: Moment, clock: StageClock) -> None:
        was_hidden, last_seen = not target.in_sight, target.last_seen
        target.step(moment, clock)
        if was_hidden and target.in_sight:
            # As it came out from cover, its blob may have started a second track.
            for other in list(self._targets.values()):
                is_new = other.offered and (other.first_number or 0) > last_seen
                if is_new and _inside(other.box_at(moment.number), target.track.box) >= _SAME:
                    del self._targets[other.id]

    def _catch_up(self, clock: StageClock) -> None:
        spare = _CATCH_UP_STEPS
        for target in list(self._targets.values()):
            steps = self._history.after(target.number)[: 2 + spare]
            spare -= max(len(steps) - 2, 0)
            for moment in steps:
                self._step(target, moment, clock)

    def _take_offers(self, now: Moment) -> None:
        for _ in range(len(self._offers)):
            stamp_ns, found = self._offers.popleft()
            try:
                if moment := self._history.at(stamp_ns):
                    self._match(found, moment)
                elif stamp_ns - now.stamp_ns > _LONGEST_WAIT_NS:
                    raise BoxError(_from_the_future(stamp_ns, now))
                else:
                    self._offers.append((stamp_ns, found))
            except BoxError as error:
                self._warn(f"ignored offered boxes: {error}")

    def _match(self, offered: Sequence[LabelledBox], moment: Moment) -> None:
        known = [(each, each.box_at(moment.number)) for each in self._targets.values()]
        started: list[Box] = []
        for numbers, label in offered:
            try:
                box = _checked(numbers, moment)
                # Blobs split and merge, so a part of a target, or a box round it, is that target.
                matches = [
                    (target, place)
                    for target, place in known
                    if _overlap(box, place) >= _SAME
                    or (_inside(box, place) >= _SAME and _may_be_part(target, label))
                ]
                if len(matches) == 1 and _is_better(box, *matches[0]):
                    matches[0][0].start(moment, box, self.settings.history_frames)
                elif not matches and all(_overlap(box, other) < _SAME for other in started):
                    self._check_room()
                    self._add(moment, LabelledBox(box, label), offered=True)
                    started.append(box)
            except BoxError as error:
                self._warn(f"ignored an offered box: {error}")


def _may_be_part(target: Target, label: str) -> bool:
    """A detector's bag within its person is an object of its own."""
    other_kind = (
        target.offered and target.label != label and "foreground" not in (label, target.label)
    )
    return target.track.state is not TrackState.LOST and not other_kind


def _is_better(box: Box, target: Target, place: Box) -> bool:
    """Whether the target should start again on `box`, under the same id."""
    if not target.in_sight:
        return _overlap(box, place) >= _SAME
    # An object that enters the frame is first offered as a sliver.
    return target.offered and _area(box) > _OUTGROWN * _area(place)


def _checked(box: Box, moment: Moment) -> Box:
    return Box.checked(box, moment.frame.shape[1], moment.frame.shape[0])


def _from_the_future(stamp_ns: int, newest: Moment) -> str:
    return (
        f"the stamp is {(stamp_ns - newest.stamp_ns) / 1e9:.1f} s after the newest frame's: "
        "give the image's own stamp, or 0 for the newest frame"
    )


def _area(box: Box) -> float:
    return box.width * box.height


def _overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    shared = a.overlap(b)
    return shared / (_area(a) + _area(b) - shared)


def _inside(a: Box, b: Box) -> float:
    """The share of the smaller box that lies in the other."""
    return a.overlap(b) / min(_area(a), _area(b))
