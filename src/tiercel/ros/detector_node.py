"""The `detector` node: a service that schedulers on any machine can share."""

import math
from dataclasses import asdict
from typing import Any

from tiercel_perception.srv import Detect

from tiercel.detection.detector import Detector
from tiercel.detection.settings import DetectorSettings
from tiercel.errors import FrameError
from tiercel.pipeline.node_settings import RequestSettings
from tiercel.realtime.clock import QUEUE_WAIT, StageClock
from tiercel.realtime.process import freeze_garbage
from tiercel.ros.base_node import BaseNode
from tiercel.ros.detection_messages import answer_of
from tiercel.ros.messages import decode_image
from tiercel.ros.timing import FrameCounts, TimingReporter


class DetectorNode(BaseNode):
    """Answers one request at a time, with all its threads."""

    kind = "detector"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.create_command(Detect, "~/detect", self._detect)

    def prepare(self) -> None:
        self._detector = Detector(None, self.settings[DetectorSettings])
        self._detector.warm_up()
        self._timing = TimingReporter(self, lossless=False)
        freeze_garbage()

    def release(self) -> None:
        vars(self).pop("_detector", None)

    def start(self) -> None:
        self._counts = FrameCounts()
        self._timing.restart(self._detector.executor)
        width, height = self._detector.input_size
        self.get_logger().info(f"active on {self._detector.executor}, at {width}x{height}")

    def reconfigure(self, changes: dict[str, Any]) -> None:
        self._detector.configure(**DetectorSettings.own(changes))

    def figures(self) -> dict[str, object]:
        own = {"executor": self._detector.executor, "deadline_misses": self._timing.misses}
        return own | asdict(self._counts) | self._timing.figures()

    def _detect(self, request: Any, response: Any) -> None:
        clock, detector = StageClock(), self._detector
        clock.lap(QUEUE_WAIT)
        response.executor, response.scaling = detector.executor, detector.scaling.mode
        response.input_width, response.input_height = detector.input_size
        message = request.compressed if request.compressed.data else request.image
        if not (message.data or request.image.width):
            return
        try:
            frame = decode_image(message)
        except FrameError:
            self._counts.rejected += 1
            raise
        clock.lap("decode")
        response.detections = list(map(answer_of, detector.detect(frame, clock)))
        clock.lap("publish")
        self._counts.answered += 1
        deadline_ms = self.settings[RequestSettings].deadline_ms or math.nan
        self._timing.report(message.header, clock, detector.executor, deadline_ms, self._counts)
