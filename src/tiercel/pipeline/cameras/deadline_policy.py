"""Each channel's deadline first, and the spare time for the active ones.

Channels with one deadline form a lane. A lane of n channels gets n evenly spaced turns in each
period, and each turn goes to the channel that was served longest ago. So a channel has at most
n - 1 others before it, and is served within a period however the spare time is used.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass, field

from tiercel.pipeline.cameras.capacity import Capacity
from tiercel.pipeline.cameras.channel import Channel
from tiercel.pipeline.cameras.ranking import Ranking

_SHORTEST_PERIOD = 0.25  # of the deadline; only an overloaded detector gets there


@dataclass(eq=False)
class _Lane:
    deadline: float
    next_turn: float
    ready: Ranking[Channel] = field(default_factory=Ranking)


class DeadlinePolicy:
    """Every step takes log N on average."""

    def __init__(self, capacity: Capacity, active_share: float) -> None:
        self._capacity, self._active_share = capacity, active_share
        self._lanes: dict[float, _Lane] = {}
        self._turns = Ranking[_Lane]()  # the lanes that have a ready channel
        # Under overload the lanes' clock slips behind, for all of them alike.
        self._slip = 0.0
        self._active: OrderedDict[Channel, None] = OrderedDict()  # the soonest to go quiet first
        self._ready_active, self._ready_quiet = Ranking[Channel](), Ranking[Channel]()
        # The active channels with no target rate set the pace: a round serves each of them once.
        self._pacers, self._round = 0, 0.0
        self._served_in_round: dict[Channel, float] = {}

    def add(self, channel: Channel, now: float) -> None:
        self._lanes.setdefault(channel.deadline, _Lane(channel.deadline, now - self._slip))
        self._served_in_round[channel] = -math.inf

    def remove(self, channel: Channel, now: float) -> None:
        self._withdraw(channel)
        if channel in self._active:
            self._calm(channel)
        del self._served_in_round[channel]
        if channel.deadline not in self._capacity.seats:
            del self._lanes[channel.deadline]

    def ready(self, channel: Channel, now: float) -> None:
        lane = self._lanes[channel.deadline]
        if lane not in self._turns:  # turns that it had no use for are not saved up
            frontier = min(now, self._first_turn()) - self._slip
            lane.next_turn = max(lane.next_turn, frontier)
            self._turns.put(lane, lane.next_turn)
        lane.ready.put(channel, channel.seniority)
        spare = self._ready_active if channel in self._active else self._ready_quiet
        spare.put(channel, channel.last_started)

    def saw(self, channel: Channel, score: float) -> None:
        """Any detection is as good as another."""

    def stir(self, channel: Channel) -> None:
        self._pacers += channel not in self._active and not channel.interval
        self._active[channel] = None
        self._active.move_to_end(channel)
        _move(channel, self._ready_quiet, self._ready_active)

    def choose(self, now: float) -> Channel | None:
        while self._active and (oldest := next(iter(self._active))).active_until <= now:
            self._calm(oldest)
        lane = self._turns.first()
        due = lane.ready.first() if lane and self._first_turn() <= now else None
        if channel := due or self._ready_active.first() or self._rested_quiet():
            self._serve(channel, now)
        return channel

    def next_turn(self) -> float:
        quiet_from = next(iter(self._active)).active_until if self._active else math.inf
        return min(self._first_turn(), quiet_from)

    def _calm(self, channel: Channel) -> None:
        del self._active[channel]
        self._pacers -= not channel.interval
        _move(channel, self._ready_active, self._ready_quiet)

    def _first_turn(self) -> float:
        lane = self._turns.first()
        return lane.next_turn + self._slip if lane else math.inf

    def _rested_quiet(self) -> Channel | None:
        """Leaving a detector idle keeps it free for the next frame that matters."""
        channel = self._ready_quiet.first()
        if channel and self._pacers:
            rounds = self._round - self._served_in_round[channel]
            return channel if rounds >= self._active_share else None
        return channel

    def _serve(self, channel: Channel, now: float) -> None:
        lane = self._lanes[channel.deadline]
        if lane.ready.first() is channel:  # that is the lane's turn, be it early or late
            self._slip = max(self._slip, now - lane.next_turn - lane.deadline)
            period = max(self._capacity.period(lane.deadline), _SHORTEST_PERIOD * lane.deadline)
            spacing = period / self._capacity.seats[lane.deadline]
            lane.next_turn = min(lane.next_turn, now - self._slip) + spacing
            self._turns.put(lane, lane.next_turn)
        self._withdraw(channel)
        if channel in self._active and not channel.interval:
            self._round += 1 / self._pacers
        self._served_in_round[channel] = self._round

    def _withdraw(self, channel: Channel) -> None:
        lane = self._lanes[channel.deadline]
        for ranking in (lane.ready, self._ready_active, self._ready_quiet):
            ranking.discard(channel)
        if not lane.ready.first():
            self._turns.discard(lane)


def _move(channel: Channel, source: Ranking[Channel], destination: Ranking[Channel]) -> None:
    if channel in source:
        source.discard(channel)
        destination.put(channel, channel.last_started)
