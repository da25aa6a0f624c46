"""Normalize and matching on the KV260's fabric. Hypotheses are scored on the CPU."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.kv260 import cores
from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.driver import Job
from tiercel.image import MAX_SIDE
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.features import WORDS, Features
from tiercel.initialization.rules import Floats
from tiercel.initialization.settings import MOST_FEATURES
from tiercel.initialization.steps import NO_DISTANCE
from tiercel.initialization.trial import RADIUS, TOLERANCES, Trial

_BLOCK = 1 << cores.HAMMING_INDEX_BITS  # the features that the matcher holds at once
_LANES = cores.HAMMING_LANES
_RECORD_WORDS = 2 * cores.HAMMING_RECORD_BEATS
_ROWS, _PASSES = cores.NORMALIZE_ROWS, cores.NORMALIZE_PASSES
_MIDDLE = 1 << cores.NORMALIZE_INPUT_BITS - 1


class Kv260Steps(CpuSteps):
    """The executor."""

    def __init__(self, board: Board) -> None:
        self._normalizer, self._matcher = board.driver(cores.NORMALIZE), board.driver(cores.HAMMING)
        self._points = board.allocate((_PASSES * MOST_FEATURES, _ROWS), np.uint32)
        self._normalized = board.allocate((MOST_FEATURES, _ROWS), np.int32)
        sought = _whole_groups(MOST_FEATURES)
        # Two of each: one block is packed while the core works on another.
        self._records = [board.allocate((_BLOCK + sought, _RECORD_WORDS), np.uint64) for _ in "ab"]
        self._answers = [board.allocate((sought,), np.uint32) for _ in "ab"]

    def normalize(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        count = points.shape[1]
        # Each row's step is the power of two at which its largest value just fits.
        _, exponents = np.frexp(np.abs(points).max(axis=1))
        steps = np.ldexp(1 / _MIDDLE, exponents.astype(np.int64))
        packet, normalized = self._points[: _PASSES * count], self._normalized[:count]
        packet.reshape(_PASSES, count, _ROWS)[:] = np.rint(points.T / steps) + _MIDDLE
        found = self._normalizer.run({"data": packet}, {"data": normalized}, count=count)
        means, low, high = np.array(
            [
                [found[f"{name}_{row}"] for row in range(_ROWS)]
                for name in ("mean", "scale_low", "scale_high")
            ],
            np.float64,
        )
        scales = (high * 2**32 + low) / 2**cores.NORMALIZE_SCALE_BITS / steps
        return (
            np.array(normalized.T, np.float32, order="C") / 2**cores.NORMALIZE_OUTPUT_BITS,
            ((means - _MIDDLE) * steps).astype(np.float32),
            np.where(scales > 0, scales, 1).astype(np.float32),
        )

    def nearest(
        self,
        descriptors: NDArray[np.uint64],
        expected: NDArray[np.int32],
        features: Features,
        radius: int,
    ) -> NDArray[np.int32]:
        windows = expected.astype(np.int64).repeat(2, axis=1) + radius * np.array([-1, 1, -1, 1])
        sought = _records(descriptors, windows.clip(-1, MAX_SIDE))
        stored = _records(features.descriptors, features.pixels.T.repeat(2, axis=1))
        found = np.full((3, len(sought)), NO_DISTANCE, np.int32)
        found[0] = 0
        x, blocks = features.pixels[0], -(-len(stored) // _BLOCK)
        running: list[tuple[Any, ...]] = []
        edges, turn = np.linspace(0, len(x), blocks + 1, dtype=int).tolist(), 0
        for start, stop in itertools.pairwise(edges):
            # Features are in order of x, so many windows miss a block.
            asked = np.flatnonzero((windows[:, 0] <= x[stop - 1]) & (windows[:, 1] >= x[start]))
            if len(asked):
                size, turn = stop - start, 1 - turn
                answers = self._answers[turn][: _whole_groups(len(asked))]
                packet = self._records[turn][: size + len(answers)]
                packet[:size], packet[size : size + len(asked)] = stored[start:stop], sought[asked]
                job = self._matcher.start(
                    {"data": packet},
                    {"data": answers},
                    last_feature=size - 1,
                    last_group=len(answers) // _LANES - 1,
                )
                for earlier in running:
                    _merge(found, *earlier)
                running = [(job, answers, asked, start)]
        for earlier in running:
            _merge(found, *earlier)
        return found


def try_normalize(board: Board) -> None:
    points, names = Trial(2000, 1).points, ("normalized", "means", "scales")
    _check(board, lambda steps: dict(zip(names, steps.normalize(points), strict=True)))


def try_matching(board: Board) -> None:
    trial = Trial(1500, 1)
    arguments = trial.descriptors, trial.expected, trial.features, RADIUS
    _check(board, lambda steps: {"nearest": steps.nearest(*arguments)})


def _check(board: Board, run: Callable[[CpuSteps], dict[str, Any]]) -> None:
    steps = {board.executor: Kv260Steps(board), "cpu": CpuSteps()}
    check_against_cpu("the self-test", board.executor, lambda name: run(steps[name]), TOLERANCES)


def _whole_groups(count: int) -> int:
    return -(-count // _LANES) * _LANES


def _records(descriptors: NDArray[np.uint64], windows: NDArray[Any]) -> NDArray[np.uint64]:
    records = np.zeros((len(windows), _RECORD_WORDS), np.uint64)
    records[:, :WORDS] = descriptors.T
    records[:, WORDS : WORDS + 1] = np.ascontiguousarray(windows, np.int16).view(np.uint64)
    return records


def _merge(
    found: NDArray[np.int32], job: Job, answers: NDArray[Any], asked: NDArray[np.intp], start: int
) -> None:
    """Take in the answers of the block that begins at feature `start`."""
    job.wait()
    distances, index = np.divmod(np.array(answers[: len(asked)], np.int32), _BLOCK)
    second, best = np.divmod(distances, 1 << cores.HAMMING_DISTANCE_BITS)
    old_index, old_best, old_second = found[:, asked]
    found[:, asked] = (
        np.where(best < old_best, start + index, old_index),
        np.minimum(best, old_best),
        np.minimum(np.maximum(best, old_best), np.minimum(second, old_second)),
    )
