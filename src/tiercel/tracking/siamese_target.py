"""One target of the SiamRPN++ tracker: the network proposes, and correlation filters check.

The network never drifts, and knows a target that has changed shape. The filters know how it looked
a moment ago, so they tell it from its like and place it more finely.
"""

from dataclasses import replace

from tiercel.box import Box
from tiercel.tracking.batch import Batch
from tiercel.tracking.confidence import Cues, trust_at
from tiercel.tracking.cpu_filters import CpuFilters, CpuPositionFilter
from tiercel.tracking.presets import PRESETS
from tiercel.tracking.proposals import Proposer
from tiercel.tracking.pursuit import Point, Sighting
from tiercel.tracking.searcher import Searcher
from tiercel.tracking.settings import SiamRpnSettings
from tiercel.tracking.target import Target

# Without the filter for rotation, since the network proposes upright boxes.
_FUSED = replace(PRESETS["default"], other_axes=PRESETS["default"].other_axes[:1])
_ALONE = replace(_FUSED, other_axes=(), momentum=0.0)  # pysot searches where the target last was
_NEAR = 0.25  # of the target's side: how far the filter may move a proposal
_RESIZING = 0.5  # of the network's say: its box keeps to the visible part of a half-hidden target
_VETO = 1.5  # times the filters' confidence: the most that the network can raise it to
_FIRST_WINDOW = 0.7  # on the first frame the target is known to be in the middle
_USUAL_RATE = 0.02
_FIRST_USUAL = 0.8  # of the first frame's score, which no later look can equal
_FLOOR = 0.01
_GOLDEN = 0.618034  # multiples of this, modulo 1, never fall into step with anything


class SiameseTarget(Target[CpuPositionFilter]):
    """Runs the network once on each frame, whatever the state."""

    def __init__(
        self,
        filters: CpuFilters,
        settings: SiamRpnSettings,
        searcher: Searcher,
        batch: Batch,
        box: Box,
    ) -> None:
        super().__init__(filters, settings, _FUSED if settings.fusion else _ALONE, batch, box)
        self._fusion, self._constants = settings.fusion, searcher.network.constants
        self._proposer = Proposer(searcher, batch, self._pose)
        (first,) = batch.run([self._proposer.propose(batch, self._pose)])
        index = first.best(first.scores, _FIRST_WINDOW)
        self._usual_score = _FIRST_USUAL * float(first.scores[index])
        if self._fusion:
            self._proposer.correct(first.pose(index), self._pose)
        self._frames = self._glances = 0

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._proposer.nbytes

    async def glance(self, batch: Batch, center: Point) -> Sighting:
        """On every other frame any place may win, as the filter misses a target that changed."""
        self._glances += 1
        sighting = await super().glance(batch, center)
        return sighting if self._frames % 2 else Sighting(center, self._glances * _GOLDEN % 1)

    async def examine(self, batch: Batch, center: Point, zoom: float) -> Sighting:
        if not self._tracking:
            batch.clock.lap("search")
        self._frames += 1
        expected = self._expected(center, zoom)
        proposals = await self._proposer.propose(batch, expected)
        merits = proposals.scores
        if self._fusion:
            await self._position.locate(batch, expected)
            merits = (merits + self._position.responses_near(expected, *proposals.boxes[:2])) / 2
        index = proposals.best(merits, self._constants.window)
        proposed, score = proposals.pose(index), float(proposals.scores[index])

        match = await self._position.locate(batch, expected.at(*proposed[:2]), within=_NEAR)
        self._score = score
        self._cues = Cues(
            match.response, await self._scale.measure(batch, match.pose), match.colour
        )
        check = self._confidence.of(self._cues)
        resizing = self._constants.lr * score * float(proposals.penalties[index])
        if self._fusion:
            pose = self._scale.reshaped(match.pose, check)
            for other in self._others:
                await other.measure(batch, pose)
                pose = other.reshaped(pose, check)
            # The less the target looks as the filter learned it, the more the network decides.
            evidence = score * max(1 - match.response, 0)
            say = evidence / (evidence + match.response + _FLOOR)
            self._examined = pose.towards(proposed, say, _RESIZING * say * resizing)
        else:
            self._examined = expected.towards(proposed, 1.0, resizing)
        batch.clock.lap("postprocess")
        likeness = min(score / (self._usual_score + _FLOOR), 1)
        return Sighting(self._examined[:2], min((check + likeness) / 2, _VETO * check))

    async def _follow(self, batch: Batch, confidence: float) -> None:
        self._move(self._examined)
        self._confirm(confidence)
        trust = trust_at(confidence)
        self._confidence.learn(self._cues, trust)
        self._usual_score += _USUAL_RATE * trust * (self._score - self._usual_score)
        self._learn_here(batch, self._rate * trust)
        batch.clock.lap("postprocess")
