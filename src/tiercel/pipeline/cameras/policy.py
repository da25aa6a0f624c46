"""What decides which channel is served next."""

from typing import Protocol

from tiercel.pipeline.cameras.channel import Channel


class Policy(Protocol):
    """Has no clock and no thread of its own."""

    def add(self, channel: Channel, now: float) -> None: ...
    def remove(self, channel: Channel, now: float) -> None: ...
    def ready(self, channel: Channel, now: float) -> None:
        """The channel has a frame, and may be chosen once."""

    def saw(self, channel: Channel, score: float) -> None:
        """A result's best score, or 0 if it was empty."""

    def stir(self, channel: Channel) -> None:
        """A detection or motion has just moved its `active_until` on."""

    def choose(self, now: float) -> Channel | None: ...
    def next_turn(self) -> float:
        """After `choose` gave None: when to ask again, if nothing else happens."""
