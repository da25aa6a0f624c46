"""Gather the calls that threads make at the same time into one run of the network."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tiercel.detection.network import Network, Tensors
from tiercel.errors import DeviceError
from tiercel.models.errors import ModelError

# A batch is padded to one of few sizes, because a GPU plans each new shape when it first sees it.
_FREE_SIZES = (1, 2, 4, 8)
# How far a picture's result may move in a batch, as a share of the distance to another picture's.
_ROUNDING_SHARE = 0.1


@dataclass(eq=False)
class _Call:
    inputs: Tensors
    answer: Tensors | BaseException | None = None
    shapes: list[tuple[int, ...]] = field(init=False)

    def __post_init__(self) -> None:
        self.shapes = [each.shape for each in self.inputs.values()]


class Batcher:
    """No call waits for company: those that arrive during one run go into the next.

    `samples` are the inputs for two different pictures. They show whether the network really keeps
    the pictures of a batch apart; if not, `limit` is 1 and calls pass straight through.
    """

    def __init__(self, network: Network, samples: Sequence[Tensors] = ()) -> None:
        self._network = network
        fixed = max(port.shape[0] or 0 for port in network.inputs if port.shape)
        self._sizes = (fixed,) if fixed else _FREE_SIZES
        self.limit = self._sizes[-1] if samples and self._keeps_apart(samples) else 1
        self._waiting: list[_Call] = []
        self._running = False
        self._changed = threading.Condition()

    def run(self, inputs: Tensors) -> Tensors:
        if self.limit == 1:
            return self._network.run(inputs)
        call = _Call(inputs)
        with self._changed:
            self._waiting.append(call)
        while batch := self._next_batch(call):
            self._answer(batch)
        if not isinstance(call.answer, dict):
            assert call.answer
            raise call.answer
        return call.answer

    def _next_batch(self, own: _Call) -> list[_Call]:
        """The oldest call and those like it, for this thread to run; none once it is answered."""
        with self._changed:
            self._changed.wait_for(lambda: own.answer is not None or not self._running)
            if own.answer is not None:
                return []
            shapes = self._waiting[0].shapes
            batch = [call for call in self._waiting if call.shapes == shapes][: self.limit]
            self._waiting = [call for call in self._waiting if call not in batch]
            self._running = True
            return batch

    def _answer(self, batch: list[_Call]) -> None:
        answers: list[Tensors | BaseException] = []
        try:
            answers += self._run_together([call.inputs for call in batch])
        except BaseException as error:  # noqa: BLE001 - each caller raises it
            answers = [error] * len(batch)
        with self._changed:
            for call, answer in zip(batch, answers, strict=True):
                call.answer = answer
            self._running = False
            self._changed.notify_all()

    def _run_together(self, calls: Sequence[Tensors]) -> list[Tensors]:
        if len(calls) == 1:
            return [self._network.run(calls[0])]
        size = next(size for size in self._sizes if size >= len(calls))
        padded = [*calls, *[calls[0]] * (size - len(calls))]
        inputs = {name: np.stack([each[name][0] for each in padded]) for name in calls[0]}
        outputs = self._network.run(inputs)
        if any(each.shape[:1] != (size,) for each in outputs.values()):
            raise ModelError("the network's outputs do not have a row for each picture of a batch")
        return [
            {name: each[at : at + 1] for name, each in outputs.items()} for at in range(len(calls))
        ]

    def _keeps_apart(self, samples: Sequence[Tensors]) -> bool:
        """This also lets the network plan every size of batch."""
        if self._sizes == (1,):
            return False
        try:
            alone = [self._network.run(each) for each in samples]
            allowed = _ROUNDING_SHARE * _distance(*alone)
            for size in self._sizes:
                order = [at.bit_count() % 2 for at in range(size)]  # no shift leaves this as it is
                together = self._run_together([samples[at] for at in order])
                errors = map(_distance, together, (alone[at] for at in order))
                if not all(error < allowed for error in errors):
                    return False
        except (ModelError, DeviceError):
            # An export often fixes a batch of 1 inside its graph, or a batch is too large.
            return False
        return True


def _distance(first: Tensors, second: Tensors) -> float:
    """Between the first pictures of two results; NaN if their shapes differ."""
    pairs = [(np.atleast_1d(first[name])[:1], np.atleast_1d(second[name])[:1]) for name in first]
    if any(one.shape != other.shape for one, other in pairs):
        return math.nan
    return sum(float(np.abs(one.astype(np.float64) - other).sum()) for one, other in pairs)
