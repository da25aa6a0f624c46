"""Which frame goes to a detector next. It has no clock or thread, so it can be simulated."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tiercel.errors import SettingError
from tiercel.frames.frame import Frame
from tiercel.pipeline.cameras.capacity import AdmissionError, Capacity
from tiercel.pipeline.cameras.channel import Capture, Channel
from tiercel.pipeline.cameras.deadline_policy import DeadlinePolicy
from tiercel.pipeline.cameras.policy import Policy
from tiercel.pipeline.cameras.privileged_policy import PrivilegedPolicy
from tiercel.pipeline.cameras.settings import MAX_CHANNELS, ChannelSettings, SchedulerSettings


class Job(NamedTuple):
    """Ends with one of `finish`, `give_back` and `drop`."""

    channel: Channel
    capture: Capture
    started: float
    started_before: float


class Schedule:
    """A channel keeps only its newest frame, and has at most one with a detector."""

    def __init__(self, settings: SchedulerSettings) -> None:
        self.capacity = Capacity()
        self.channels: dict[str, Channel] = {}
        self._settings = settings
        self._policy: Policy = (
            DeadlinePolicy(self.capacity, settings.active_share)
            if settings.policy == "deadline"
            else PrivilegedPolicy(self.capacity)
        )

    def add(self, wanted: Mapping[str, ChannelSettings], now: float) -> list[Channel]:
        """Admit all or none. Their inputs are only shown, so they must hold no password."""
        if taken := wanted.keys() & self.channels.keys():
            raise SettingError(f"there is a channel {min(taken)} already")
        if len(self.channels) + len(wanted) > MAX_CHANNELS:
            raise SettingError(f"a scheduler takes at most {MAX_CHANNELS} channels")
        channels = [
            Channel(
                name,
                own.input or own.topic,
                own.deadline or self._settings.deadline,
                1 / own.rate if own.rate else 0.0,
                now,
            )
            for name, own in wanted.items()
        ]
        self.capacity.free_seats(now)
        try:
            self.capacity.check_room(*(each.deadline for each in channels))
        except AdmissionError as error:
            who = f"channel {channels[0].name} is" if len(channels) == 1 else "the channels are"
            raise AdmissionError(f"{who} refused: {error}") from None
        for channel in channels:
            self.capacity.seat(channel.deadline)
            self.channels[channel.name] = channel
            self._policy.add(channel, now)
        return channels

    def remove(self, name: str, now: float) -> None:
        channel = self.channels.pop(name)
        channel.removed = True
        self.capacity.vacate(channel.deadline, now)
        self._policy.remove(channel, now)

    def offer(self, channel: Channel, frame: Frame, captured: float) -> bool:
        """Whether the channel has just become ready."""
        channel.received += 1
        before = channel.capture
        resting = not before and captured < channel.resting_until
        channel.dropped += bool(before or resting)
        if channel.removed or resting:
            return False
        waiting = before or Capture(frame, captured, captured)
        channel.capture = waiting._replace(frame=frame, time=captured)
        if before or channel.in_service:
            return False
        self._policy.ready(channel, captured)
        return True

    def stir(self, channel: Channel, now: float) -> None:
        if not channel.removed:
            channel.active_until = now + self._settings.active_seconds
            self._policy.stir(channel)

    def take(self, now: float) -> Job | None:
        self.capacity.free_seats(now)
        if not (channel := self._policy.choose(now)):
            return None
        assert channel.capture
        job = Job(channel, channel.capture, now, channel.last_started)
        channel.capture, channel.in_service, channel.last_started = None, True, now
        if channel.interval:
            # Counting from the last rest's end keeps the rate, though frames fall between beats.
            on_time = now - channel.resting_until < channel.interval
            channel.resting_until = (channel.resting_until if on_time else now) + channel.interval
        return job

    def next_turn(self) -> float:
        return self._policy.next_turn()

    def finish(self, job: Job, detector: Hashable, score: float, now: float) -> None:
        """`score` is the best detection's, or 0."""
        channel = job.channel
        self.capacity.record(detector, now - job.started)
        channel.count_result(job.capture.waiting_since, now)
        if not channel.removed:
            self._policy.saw(channel, score)
        if score:
            self.stir(channel, now)
        self.drop(job, now)

    def give_back(self, job: Job, now: float) -> None:
        """The detector failed. The channel keeps its place once: its frames may be the cause."""
        channel = job.channel
        if not job.capture.returned:
            newest = channel.capture or job.capture
            channel.capture = newest._replace(
                waiting_since=job.capture.waiting_since, returned=True
            )
            channel.last_started, channel.resting_until = job.started_before, -math.inf
        self.drop(job, now)

    def drop(self, job: Job, now: float) -> None:
        channel = job.channel
        channel.in_service = False
        if channel.capture and not channel.removed:
            self._policy.ready(channel, now)
