"""Compare a replay's results with those of an earlier one, frame by frame."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReaderError

from tiercel.errors import SourceError
from tiercel.frames.bag_files import Bag, Record
from tiercel.pipeline.tolerances import Tolerances
from tiercel.settings import refuse_unknown

TIMING = "tiercel_perception/msg/Timing"

_PROSE = {  # sentences that repeat figures, to which no tolerance could apply
    ("tiercel_perception/msg/ForegroundStatus", "reason"),
    ("tiercel_perception/msg/InitializerStatus", "explanation"),
}

Results = Sequence[tuple[str, Any]]  # one frame's topics and messages, as rosbags reads them


class Comparison(ExitStack):
    """Call `begin`, then `check` for each frame, then `end`. Frames pair by their recorded time."""

    def __init__(self, reference: Path, tolerances: Tolerances) -> None:
        super().__init__()
        self.differences: list[str] = []  # the topics that one side lacks, and the first frame
        self.frames = self.differing = self._recorded_ns = 0
        self._path, self._tolerances = reference, tolerances
        self._ignored = set(tolerances.ignore.replace(",", " ").split())
        try:
            reference.stat()
            self._bag = self.enter_context(Bag(reference))
            self._bag.check_whole()
        except (OSError, SourceError) as error:
            self.close()
            cause = getattr(error, "strerror", error)
            raise SourceError(f"the reference {reference}: {cause}") from None

    def begin(self, topics: Mapping[str, str], fields: Iterable[str]) -> None:
        """`topics` are this run's, with their types, and `fields` all names in those."""
        theirs = {each.topic: each.msgtype for each in self._bag.connections}
        refuse_unknown(self._ignored, [*topics, *theirs, *fields], "topic or field to ignore")
        ours, expected = (
            {topic for topic, kind in side.items() if kind != TIMING} - self._ignored
            for side in (topics, theirs)
        )
        for side, missing in (("this run", expected - ours), ("the reference", ours - expected)):
            if missing:
                self.differences.append(f"{side} lacks {', '.join(sorted(missing))}")
        self._topics = ours & expected
        # With its timings, so that a frame without other results counts too.
        records = self.enter_context(closing(self._bag.records(self._bag.connections)))
        self._expected = itertools.groupby(records, lambda record: record.recorded_ns)
        self._advance()

    def check(self, frame: str, recorded_ns: int, results: Results) -> None:
        self.frames += 1
        while self._records and self._recorded_ns < recorded_ns:
            self._note(f"before {frame}, the reference has a frame that this run lacks")
            self._advance()
        if not self._records or self._recorded_ns > recorded_ns:
            if results:  # a frame that every node rejects leaves no record
                self._note(f"{frame} is not in the reference")
            return
        if difference := next(self._in_frame(results), None):
            self._note(f"{frame} differs: {difference}")
        self._advance()

    def end(self) -> None:
        while self._records:
            self._note(f"the reference goes on after this run's {self.frames} frames")
            self._advance()

    def _advance(self) -> None:
        try:
            self._recorded_ns, records = next(self._expected, (0, iter(())))
            self._records: list[Record] = list(records)
        except SourceError as error:
            raise SourceError(f"the reference {self._path}: {error}") from None

    def _note(self, difference: str) -> None:
        if not self.differing:
            self.differences.append(difference)
        self.differing += 1

    def _in_frame(self, results: Results) -> Iterator[str]:
        theirs = [(each.connection.topic, each) for each in self._records]
        for topic in dict.fromkeys(name for name, _ in (*results, *theirs) if name in self._topics):
            ours = [message for name, message in results if name == topic]
            try:
                expected = [record.message() for name, record in theirs if name == topic]
            except AnyReaderError:
                yield f"{topic} is malformed in the reference"
                continue
            if len(ours) != len(expected):
                yield f"{topic} has {len(ours)} messages, and {len(expected)} in the reference"
            for pair in zip(ours, expected, strict=False):
                yield from self._in_message(f"{topic} ", *pair)

    def _in_message(self, where: str, ours: Any, theirs: Any) -> Iterator[str]:
        kind = ours.__msgtype__
        if kind != theirs.__msgtype__:
            yield f"{where}is a {kind}, and a {theirs.__msgtype__} in the reference"
            return
        for name in (each.name for each in dataclasses.fields(ours)):
            if name in self._ignored or (kind, name) in _PROSE:
                continue
            own = getattr(ours, name)
            other: Any = getattr(theirs, name, None)
            if (kind, name) == ("sensor_msgs/msg/PointCloud2", "data") and len(own) == len(other):
                own, other = own.view("<f4"), other.view("<f4")
            yield from self._in_value(where + name, own, other)

    def _in_value(self, where: str, ours: Any, theirs: Any) -> Iterator[str]:
        if hasattr(ours, "__msgtype__") and hasattr(theirs, "__msgtype__"):
            yield from self._in_message(f"{where}.", ours, theirs)
        elif isinstance(ours, list | np.ndarray) and type(ours) is type(theirs):
            yield from self._in_sequence(where, ours, theirs)
        elif not (self._close(ours, theirs) if isinstance(theirs, float) else ours == theirs):
            yield f"{where} is {ours!r}, and {theirs!r} in the reference"

    def _in_sequence(self, where: str, ours: Any, theirs: Any) -> Iterator[str]:
        if len(ours) != len(theirs):
            yield f"{where} has {len(ours)} entries, and {len(theirs)} in the reference"
        elif isinstance(ours, list):
            for at, pair in enumerate(zip(ours, theirs, strict=True)):
                yield from self._in_value(f"{where}[{at}]", *pair)
        elif ours.dtype == np.uint8:
            count = np.count_nonzero(ours != theirs)
            if count > self._tolerances.mask_tolerance * len(ours):
                yield f"{where} has {count} of {len(ours)} values that are not the reference's"
        else:
            for at in np.flatnonzero(~self._close(ours, theirs)):
                yield from self._in_value(f"{where}[{at}]", ours[at].item(), theirs[at].item())

    def _close(self, ours: Any, theirs: Any) -> Any:
        return np.isclose(ours, theirs, 0, self._tolerances.tolerance, equal_nan=True)
