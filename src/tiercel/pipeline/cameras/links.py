"""A detector as the scheduler sees it, in this process or elsewhere."""

from collections.abc import Hashable
from typing import Protocol

from tiercel.detection.detector import Detector
from tiercel.detection.result import Detection
from tiercel.detection.settings import DetectorSettings
from tiercel.executors.threads import thread_count
from tiercel.image import Image
from tiercel.pipeline.cameras.settings import MAX_CHANNELS
from tiercel.realtime.clock import StageClock


class DetectorLink(Hashable, Protocol):
    """Used by one thread. An `ExecutorError` means that it is down until it connects again."""

    name: str
    executor: str

    def connect(self) -> tuple[int, int]:
        """Return the width and height of the network's input."""

    def detect(self, frame: Image, clock: StageClock) -> list[Detection]: ...


class LocalLink:
    """One of the threads that share a `Detector`."""

    def __init__(self, detector: Detector) -> None:
        self.name, self.executor = "the detector", detector.executor
        self.detector = detector

    def connect(self) -> tuple[int, int]:
        self.detector.warm_up()
        return self.detector.input_size

    def detect(self, frame: Image, clock: StageClock) -> list[Detection]:
        return self.detector.detect(frame, clock)


def local_links(settings: DetectorSettings, most_channels: int = MAX_CHANNELS) -> list[LocalLink]:
    """One copy of the network. Threads get more done on a frame each than on one together."""
    count = min(thread_count(), most_channels)
    detector = Detector(None, settings, threads=thread_count() // count)
    count = min(max(count, detector.batch_limit), most_channels)  # enough to fill a batch
    return [LocalLink(detector) for _ in range(count)]
