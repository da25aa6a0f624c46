"""Many targets with stable ids, over any tracker."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tiercel.box import Box
from tiercel.errors import BoxError
from tiercel.image import MAX_SIDE, Image
from tiercel.pipeline import matching
from tiercel.pipeline.history import FrameHistory, Moment
from tiercel.pipeline.node_settings import TargetSettings
from tiercel.pipeline.target import Target, TargetReport
from tiercel.realtime.clock import StageClock
from tiercel.tracking.base import BaseTracker, update_trackers

MAX_OFFERED = 256  # boxes read from one offer
_OFFERS_KEPT, _OFFERS_A_FRAME = 64, 8
_CATCH_UP_STEPS = 32  # for each frame, beyond the two that any target may take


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
        new_tracker: Callable[[], BaseTracker],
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
        if len(self._offers) == _OFFERS_KEPT:
            self._warn(f"ignored offered boxes: over {_OFFERS_KEPT} messages wait for a frame")
        self._offers.append((stamp_ns, found[:MAX_OFFERED]))

    def update(self, frame: Image, stamp_ns: int, clock: StageClock) -> list[TargetReport]:
        """Follow every target into `frame`. One that is still catching up is not reported."""
        now = self._history.add(frame, stamp_ns, self.settings.history_frames)
        if now.number == 0:
            for box in self.settings.boxes():
                self._waiting[next(self._ids)] = _Request(0, LabelledBox(box))
        self._start_waiting()
        due = [each for each in self._targets.values() if each.number == now.number - 1]
        self._step(due, now, clock)
        self._take_offers()
        clock.lap("targets")
        self._catch_up(now, clock)
        self._admit(now)
        for target in list(self._targets.values()):
            stuck = 0 < self.settings.max_unconfirmed <= target.unconfirmed
            if stuck or target.lost_seconds > self.settings.lost_timeout:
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

    def _step(self, targets: list[Target], moment: Moment, clock: StageClock) -> None:
        """All in one batch."""
        hidden = [(each, each.last_seen) for each in targets if not each.in_sight]
        tracks = update_trackers([each.tracker for each in targets], moment.frame, clock)
        for target, track in zip(targets, tracks, strict=True):
            target.step(moment, track)
        for target, last_seen in hidden:
            # As it came out from cover, its blob may have started a second track.
            for other in list(self._targets.values()) if target.in_sight else ():
                if other.first_number > last_seen:
                    self._end_if_double(other, target, moment.number)

    def _end_if_double(self, target: Target, older: Target, number: int) -> None:
        if target.offered and target.id > older.id and older.id in self._targets:
            box, place = target.box_at(number), older.box_at(number)
            if older.in_sight and matching.shows(box, target.label, older, place):
                self._targets.pop(target.id, None)

    def _admit(self, now: Moment) -> None:
        """Tracks that began on different frames can be compared only once both have caught up."""
        current = [each for each in self._targets.values() if each.number == now.number]
        for target in current:
            if not target.admitted:
                target.admitted = True
                for other in current:
                    self._end_if_double(target, other, now.number)
                    self._end_if_double(other, target, now.number)

    def _catch_up(self, now: Moment, clock: StageClock) -> None:
        spare = _CATCH_UP_STEPS
        due: defaultdict[int, list[Target]] = defaultdict(list)
        for target in self._targets.values():
            if target.number < now.number:
                steps = self._history.after(target.number)[: 2 + spare]
                spare -= max(len(steps) - 2, 0)
                for moment in steps:
                    due[moment.number].append(target)
        for moment in self._history.after(min(due, default=now.number + 1) - 1):
            if targets := [each for each in due[moment.number] if each.id in self._targets]:
                self._step(targets, moment, clock)

    def _take_offers(self) -> None:
        for _ in range(min(len(self._offers), _OFFERS_A_FRAME)):
            stamp_ns, found = self._offers.popleft()
            try:
                if moment := self._history.at(stamp_ns):
                    self._match(found, moment)
                else:
                    self._offers.append((stamp_ns, found))
            except BoxError as error:
                self._warn(f"ignored offered boxes: {error}")

    def _match(self, offered: Sequence[LabelledBox], moment: Moment) -> None:
        known = [(each, each.box_at(moment.number)) for each in self._targets.values()]
        for target, place in known:
            if matching.confirms((each.box for each in offered), place):
                target.unconfirmed = 0
            elif target.offered and target.in_sight:
                target.unconfirmed += 1
        for numbers, label in offered:
            try:
                box = _checked(numbers, moment)
                matches = [pair for pair in known if matching.shows(box, label, *pair)]
                if not matches:
                    self._check_room()
                    identity = self._add(moment, LabelledBox(box, label), offered=True)
                    known.append((self._targets[identity], box))
                elif len(matches) == 1 and matching.is_better(box, label, moment, *matches[0]):
                    matches[0][0].start(moment, box, self.settings.history_frames)
            except BoxError as error:
                self._warn(f"ignored an offered box: {error}")


def _checked(box: Box, moment: Moment) -> Box:
    return Box.checked(box, moment.frame.shape[1], moment.frame.shape[0])
