"""The correlation core's driver."""

import functools
from collections.abc import Sequence

import numpy as np

from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.cores import CORRELATION, CORRELATION_LANES, CORRELATION_MAX_SIDE
from tiercel.executors.kv260.cores import CORRELATION_WINDOW as WINDOW
from tiercel.models.dpu_network import Correlation, reference_correlate
from tiercel.models.errors import ModelError
from tiercel.models.model import Array, Model
from tiercel.tracking.kv260_relay import Relay, Words

_PACKET_WORDS = 1 << 16  # ResNet-50's 256 channels fit


class Correlator:
    """The core takes four channels at a time, so maps are reordered as they are copied."""

    def __init__(self, board: Board) -> None:
        self._relay = Relay(board, CORRELATION, _PACKET_WORDS, _PACKET_WORDS)

    def __call__(self, jobs: Sequence[Correlation]) -> list[Array]:
        with self._relay.working():
            results = [self._send(*job) for job in jobs]
        return [
            np.ascontiguousarray(result[:, :, : job.kernel.shape[2]])
            for result, job in zip(results, jobs, strict=True)
        ]

    def _send(self, features: Array, kernel: Array, shift: int) -> Array:
        """The map that the results will arrive in."""
        side, size = len(features), len(kernel)
        maps, kernels = _groups(features), _groups(kernel)
        result = np.empty((side - size + 1, side - size + 1, len(maps)), np.uint32)
        length = WINDOW**2 + side**2
        for first in range(0, len(maps), _PACKET_WORDS // length):
            some = slice(first, first + _PACKET_WORDS // length)
            packet = self._relay.packet[: len(maps[some]) * length].reshape(-1, length)
            weights = packet[:, : WINDOW**2].reshape(-1, WINDOW, WINDOW)
            weights[:] = 0
            weights[:, -size:, -size:] = kernels[some]
            packet[:, WINDOW**2 :] = maps[some].reshape(-1, side**2)
            into = result.transpose(2, 0, 1)[some]
            self._relay.send(packet.size, into, side=side, size=size, shift=shift)
        return result.view(np.int8)


def _groups(values: Array) -> Words:
    """(group, row, column), with a word for each four channels."""
    if missing := -values.shape[2] % CORRELATION_LANES:
        values = np.pad(values, ((0, 0), (0, 0), (0, missing)))
    return values.view(np.uint32).transpose(2, 0, 1)


@functools.cache
def correlator_of(board: Board) -> Correlator:
    return Correlator(board)


def require_fit(model: Model) -> None:
    for layer in model.graph.part("correlation"):
        side, size = (model.sides[name] for name in layer.inputs)
        if side > CORRELATION_MAX_SIDE or size > WINDOW:
            raise ModelError(
                f"this {model.name} model correlates a map of side {side} with a kernel of side "
                f"{size}, but the KV260 takes at most {CORRELATION_MAX_SIDE} and {WINDOW}: "
                "set executor to cpu"
            )


def try_correlation(board: Board) -> None:
    """One of ResNet-50's correlations must be the CPU's, bit for bit."""
    rng = np.random.default_rng(0)
    features, kernel = (rng.integers(-128, 128, (side, side, 256), np.int8) for side in (29, 5))

    def result(executor: str) -> dict[str, Array]:
        correlate = reference_correlate if executor == "cpu" else correlator_of(board)
        return {"map": correlate([Correlation(features, kernel, 9)])[0]}

    check_against_cpu("the correlation core", board.executor, result)
