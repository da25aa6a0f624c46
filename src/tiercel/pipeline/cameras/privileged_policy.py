"""The selection queue of Choi, Lee and Hwang (JIPS, DOI 10.3745/JIPS.04.0280).

A round has as many slots as the detectors can serve within the deadline. Each quiet channel keeps
one. The channels that had a detection in the last round share the rest evenly, and what is left
over goes to the best scores. With no detection, a round is one slot for each channel.
"""

import math

from tiercel.pipeline.cameras.capacity import Capacity
from tiercel.pipeline.cameras.channel import Channel
from tiercel.pipeline.cameras.ranking import Ranking


class PrivilegedPolicy:
    """A slot is a place from 0 to 1 in the round. One whose channel has no frame is skipped."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._scores: dict[Channel, float] = {}
        self._slots: dict[Channel, int] = {}
        self._first_slot: dict[Channel, float] = {}
        self._ready = Ranking[Channel]()
        self._place = 1.0

    def add(self, channel: Channel, now: float) -> None:
        self._scores[channel], self._slots[channel], self._first_slot[channel] = 0.0, 1, 0.0

    def remove(self, channel: Channel, now: float) -> None:
        self._ready.discard(channel)
        del self._scores[channel], self._slots[channel], self._first_slot[channel]

    def ready(self, channel: Channel, now: float) -> None:
        self._ready.put(channel, self._next_slot(channel))

    def saw(self, channel: Channel, score: float) -> None:
        self._scores[channel] = max(self._scores[channel], score)

    def stir(self, channel: Channel) -> None:
        """Only detections count."""

    def choose(self, now: float) -> Channel | None:
        if (channel := self._ready.first()) and self._ready.key(channel) >= 1:
            self._start_round(now)
            channel = self._ready.first()
        if channel:
            self._place = self._ready.key(channel)
            self._ready.discard(channel)
        return channel

    def next_turn(self) -> float:
        return math.inf

    def _next_slot(self, channel: Channel) -> float:
        first, count = self._first_slot[channel], self._slots[channel]
        passed = math.floor((self._place - first) * count + 1e-9) + 1
        return first + max(passed, 0) / count

    def _start_round(self, now: float) -> None:
        channels = list(self._scores)
        active = sorted(filter(self._scores.get, channels), key=lambda each: -self._scores[each])
        length = int(self._capacity.rate * min(self._capacity.seats))
        privileged = max(length - (len(channels) - len(active)), len(active))
        self._slots = dict.fromkeys(channels, 1)
        for rank, channel in enumerate(active):
            self._slots[channel] = privileged // len(active) + (rank < privileged % len(active))
        self._scores, self._place = dict.fromkeys(channels, 0.0), 0.0
        for position, channel in enumerate(channels):
            self._first_slot[channel] = (position + 0.5) / len(channels) / self._slots[channel]
            if channel in self._ready:
                self.ready(channel, now)
