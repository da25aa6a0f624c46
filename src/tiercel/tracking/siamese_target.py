"""One target of the SiamRPN++ tracker: the network proposes, and correlation filters check.

The network never drifts, and knows a target that has changed shape. The filters know how it looked
a moment ago, so they tell it from its like and place it more finely.
"""

from dataclasses import replace

from tiercel.box import Box
from tiercel.image import Image
from tiercel.models.runner import Network
from tiercel.realtime.clock import StageClock
from tiercel.tracking.confidence import Cues, trust_at
from tiercel.tracking.crop import Pixels
from tiercel.tracking.presets import PRESETS
from tiercel.tracking.proposals import Proposer
from tiercel.tracking.pursuit import Point, Sighting
from tiercel.tracking.settings import SiamRpnSettings
from tiercel.tracking.steps import Steps
from tiercel.tracking.target import Target

# Without the filter for rotation, since the network proposes upright boxes.
_FUSED = replace(PRESETS["default"], other_axes=PRESETS["default"].other_axes[:1])
_ALONE = replace(_FUSED, other_axes=(), momentum=0.0)  # pysot searches where the target last was
_NEAR = 0.25  # of the target's side: how far the filter may move a proposal
_RESIZING = 1.0  # of the network's share in a change of size, beside the scale filter
_VETO = 1.5  # times the filters' confidence: the most that the network can raise it to
_FIRST_WINDOW = 0.7  # on the first frame the target is known to be in the middle
_USUAL_RATE = 0.02
_FIRST_USUAL = 0.8  # of the first frame's score, which no later look can equal
_FLOOR = 0.01
_GOLDEN = 0.618034  # multiples of this, modulo 1, never fall into step with anything


class SiameseTarget(Target):
    """Runs the network once on each frame, whatever the state."""

    def __init__(
        self, steps: Steps, settings: SiamRpnSettings, network: Network, frame: Image, box: Box
    ) -> None:
        super().__init__(steps, settings, _FUSED if settings.fusion else _ALONE, frame, box)
        self._fusion, self._constants = settings.fusion, network.constants
        self._proposer = Proposer(network, frame, self._pose)
        first = self._proposer.propose(Pixels.of(frame), self._pose, StageClock())
        index = first.best(first.scores, _FIRST_WINDOW)
        self._usual_score = _FIRST_USUAL * float(first.scores[index])
        if self._fusion:
            self._proposer.correct(first.pose(index), self._pose)
        self._frames = self._glances = 0

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._proposer.nbytes

    def _glance(self, pixels: Pixels, center: Point) -> Sighting:
        """On every other frame any place may win, as the filter misses a target that changed."""
        self._glances += 1
        sighting = super()._glance(pixels, center)
        return sighting if self._frames % 2 else Sighting(center, self._glances * _GOLDEN % 1)

    def _examine(self, pixels: Pixels, clock: StageClock, center: Point, zoom: float) -> Sighting:
        if not self._tracking:
            clock.lap("search")
        self._frames += 1
        expected = self._pose.at(*center).warped(zoom, zoom)
        proposals = self._proposer.propose(pixels, expected, clock)
        merits = proposals.scores
        if self._fusion:
            self._position.locate(pixels, expected)
            merits = (merits + self._position.responses_near(expected, *proposals.boxes[:2])) / 2
        index = proposals.best(merits, self._constants.window)
        proposed, score = proposals.pose(index), float(proposals.scores[index])

        match = self._position.locate(pixels, expected.at(*proposed[:2]), within=_NEAR)
        self._score = score
        self._cues = Cues(match.response, self._scale.measure(pixels, match.pose), match.colour)
        check = self._confidence.of(self._cues)
        resizing = self._constants.lr * score * float(proposals.penalties[index])
        if self._fusion:
            pose = self._scale.reshaped(match.pose, check)
            for other in self._others:
                other.measure(pixels, pose)
                pose = other.reshaped(pose, check)
            # The less the target looks as the filter learned it, the more the network decides.
            evidence = score * max(1 - match.response, 0)
            say = evidence / (evidence + match.response + _FLOOR)
            self._examined = pose.towards(proposed, say, _RESIZING * say * resizing)
        else:
            self._examined = expected.towards(proposed, 1.0, resizing)
        clock.lap("postprocess")
        likeness = min(score / (self._usual_score + _FLOOR), 1)
        return Sighting(self._examined[:2], min((check + likeness) / 2, _VETO * check))

    def _follow(self, pixels: Pixels, clock: StageClock, confidence: float) -> None:
        self._move(self._examined)
        self._confirm(confidence)
        trust = trust_at(confidence)
        self._confidence.learn(self._cues, trust)
        self._usual_score += _USUAL_RATE * trust * (self._score - self._usual_score)
        for learner in self._position, self._scale, *self._others:
            learner.centre_on(pixels, self._pose)
            learner.learn(self._rate * trust)
        clock.lap("postprocess")
