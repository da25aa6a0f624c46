"""The base of nodes that work on frames: one input, one worker, every frame timed."""

import threading
import time
from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tiercel.errors import DeviceError, FrameError
from tiercel.image import Image
from tiercel.pipeline.node_settings import CameraSettings, IntakeSettings
from tiercel.realtime.clock import QUEUE_WAIT, StageClock
from tiercel.realtime.process import freeze_garbage
from tiercel.realtime.stream import RewindDetector
from tiercel.ros.base_node import BaseNode, explain
from tiercel.ros.camera_input import CameraInput
from tiercel.ros.image_input import LARGE_FRAME_ADVICE, Arrival
from tiercel.ros.messages import stamp_ns
from tiercel.ros.timing import FrameCounts, TimingReporter

_BUFFERS_TOUCHED = 12


class FrameNode(BaseNode, ABC):
    """Never more than one of the abstract methods runs at a time."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._is_fed = False
        self.working = threading.Lock()  # held during a frame

    @property
    @abstractmethod
    def executor_name(self) -> str: ...

    @abstractmethod
    def set_up(self, sample: Image) -> None:
        """Build the algorithm, warm it up on `sample` and create its results' topics."""

    @abstractmethod
    def process(self, frame: Image, header: Any, clock: StageClock) -> None:
        """Work on `frame`, with a lap for each stage, and publish the results."""

    @abstractmethod
    def forget(self) -> None:
        """Drop what earlier frames taught."""

    @abstractmethod
    def apply_changes(self, changes: dict[str, Any]) -> None:
        """Apply changed parameters between two frames, or raise to refuse them."""

    @property
    def camera(self) -> CameraInput:
        """Of a node that has camera settings."""
        assert self._camera
        return self._camera

    def create_result(self, message_type: Any, topic: str, *, latched: bool = False) -> Any:
        lossless = self.settings[IntakeSettings].lossless
        return self.create_output(message_type, topic, lossless=lossless, latched=latched)

    def prepare(self) -> None:
        settings = self.settings[IntakeSettings]
        self._timing = TimingReporter(self, lossless=settings.lossless)
        self._camera = CameraInput(self) if CameraSettings in self.settings else None
        # Touching memory for the first time can take longer than several frames: do it now, for
        # the model and for the buffers that the allocator will hand to the first messages.
        sample = np.full((settings.warm_up_height, settings.warm_up_width, 3), 128, np.uint8)
        self.set_up(sample)
        buffers = [sample.copy() for _ in range(_BUFFERS_TOUCHED)]
        del buffers
        freeze_garbage()

    def start(self) -> None:
        self.forget()
        self._timing.restart(self.executor_name)
        self._counts, self._reported = FrameCounts(), FrameCounts()
        self._reported_at = time.monotonic()
        self._rewind, self._resets = RewindDetector(), 0
        self._shape: tuple[int, ...] | None = None
        if self._camera:
            self._camera.listen()
        self._input = self.wiring.feed(self, self._work)
        self._is_fed = True
        self.get_logger().info(f"active on {self.executor_name}, reading {self._input.topic}")

    def stop(self) -> None:
        super().stop()
        if self._is_fed:
            self._is_fed = False
            self._input.close()

    def reconfigure(self, changes: dict[str, Any]) -> None:
        with self.working:
            self.apply_changes(changes)

    def poll(self) -> None:
        if self._camera:
            self._camera.poll()
        self._input.poll(self.settings[IntakeSettings].silence_timeout)

    def figures(self) -> dict[str, object]:
        counts, before, now = self._current_counts(), self._reported, time.monotonic()
        rate = (counts.answered - before.answered) / (now - self._reported_at)
        self._reported, self._reported_at = counts, now
        if counts.dropped > before.dropped:
            self.notices.warn(
                f"{counts.dropped} frames dropped so far: they came faster than they were "
                "processed, and the newest is always taken"
            )
        if counts.lost > before.lost:
            advice = "" if self._input.reliable else f". {LARGE_FRAME_ADVICE}"
            self.notices.warn(f"{counts.lost} frames lost in the middleware so far{advice}")
        return {
            "executor": self.executor_name,
            "input": self._input.topic,
            "reliability": "reliable" if self._input.reliable else "best_effort",
            "rate_hz": f"{rate:.1f}",
            "deadline_ms": f"{self._deadline_ms():.1f}",
            "received": self._input.received,
            **asdict(counts),
            "deadline_misses": self._timing.misses,
            "resets": self._resets,
            **self._timing.figures(),
        }

    def _current_counts(self) -> FrameCounts:
        return replace(self._counts, dropped=self._input.dropped, lost=self._input.lost)

    def _deadline_ms(self) -> float:
        return self.settings[IntakeSettings].deadline_ms or self._input.period_ms

    def _work(self, arrival: Arrival) -> None:
        with self.working:
            try:
                if not self.fault:
                    self._answer(arrival)
            except DeviceError as error:
                self.report_fault(error)
            except Exception as error:  # noqa: BLE001 - the node outlives any one frame
                self._counts.rejected += 1
                self.notices.warn(f"rejected a frame on {self._input.topic}: {explain(error)}")
                if not isinstance(error, FrameError):
                    self.forget()

    def _answer(self, arrival: Arrival) -> None:
        clock = StageClock(arrival.time)
        clock.lap(QUEUE_WAIT)
        header = arrival.message.header
        frame = arrival.frame()
        if cause := self._discontinuity(frame, header):
            self._resets += 1
            self.forget()
            self.notices.warn(f"starting afresh: {cause}")
        clock.lap("decode")
        self.process(frame, header, clock)
        clock.lap("publish")
        self._counts.answered += 1
        counts = self._current_counts()
        self._timing.report(header, clock, self.executor_name, self._deadline_ms(), counts)

    def _discontinuity(self, frame: Image, header: Any) -> str:
        before, self._shape = self._shape, frame.shape
        if before not in (None, frame.shape):
            self._rewind = RewindDetector()  # a new stream may also have older stamps
            self._rewind.rewound(stamp_ns(header))
            return f"frames changed from {_describe(before or ())} to {_describe(frame.shape)}"
        if self._rewind.rewound(stamp_ns(header)):
            return "the stamps jumped back, as when a bag loops"
        return ""


def _describe(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]} {'grey' if len(shape) == 2 else 'colour'}"
