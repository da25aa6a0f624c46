"""How like its usual self a target looks."""

from typing import NamedTuple

_USUAL_RATE = 0.02
_COLOUR_SHARE = 0.5  # colour alone can only halve confidence: the light may have changed
_RESPONSE_POWER, _LIKENESS_POWER = 0.7, 0.7
_UNSURE, _SURE = 0.35, 0.7


class Cues(NamedTuple):
    """Evidence that the target is at one place. Each is 0 or more."""

    response: float  # of the position filter, which the surroundings also raise
    likeness: float  # response of the scale filter, which sees the target alone
    colour: float  # how much of the box has colours that the surroundings lack


_BEFORE_ANY = Cues(0.4, 0.35, 0.0)  # modest values for a real target
_CEILINGS = Cues(0.7, 0.6, 0.5)  # only a target at rest does better, and it may start to move
_FLOOR = 0.01  # a cue that is usually this weak says little


class Confidence:
    """Compares cues with their running means, as their levels differ from target to target."""

    def __init__(self) -> None:
        self.usual = _BEFORE_ANY
        self._frames = 0

    def of(self, cues: Cues) -> float:
        usual = self.usual
        response = (cues.response + _FLOOR) / (usual.response + _FLOOR)
        likeness = (cues.likeness + _FLOOR) / (usual.likeness + _FLOOR)
        colour = (cues.colour + _FLOOR) / (usual.colour + _FLOOR)
        shape: float = response**_RESPONSE_POWER * likeness**_LIKENESS_POWER
        return min(shape * (1 - _COLOUR_SHARE * max(1 - colour, 0)), 1.0)

    def learn(self, cues: Cues, trust: float) -> None:
        self._frames += 1
        rate = max(_USUAL_RATE * trust, 1 / self._frames)
        response, likeness, colour = self.usual
        self.usual = Cues(
            response + rate * (min(cues.response, _CEILINGS.response) - response),
            likeness + rate * (min(cues.likeness, _CEILINGS.likeness) - likeness),
            colour + rate * (min(cues.colour, _CEILINGS.colour) - colour),
        )


def trust_at(confidence: float) -> float:
    """The share of the learning rate that a frame of that confidence gets."""
    return min(max((confidence - _UNSURE) / (_SURE - _UNSURE), 0.0), 1.0)
