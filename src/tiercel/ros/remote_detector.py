"""A `detector` node as a scheduler's link."""

import math
import threading
import time
from typing import Any

import cv2
from tiercel_perception.srv import Detect

from tiercel.detection.result import Detection
from tiercel.detection.scaling import Scaling
from tiercel.errors import ExecutorError, FrameError
from tiercel.frames.resizing import resized
from tiercel.image import Image
from tiercel.realtime.clock import StageClock
from tiercel.ros.detection_messages import detection_of

# A raw frame is hundreds of datagrams, and one lost among them stalls the request for seconds.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 90)
_FIRST_ANSWER_SECONDS = 2.0
_FIRST_DETECTION_SECONDS = 60.0
_LEAST_PATIENCE = 0.25
_PATIENCE = 4  # times its usual run
_STOP_POLL_SECONDS = 0.1


class RemoteLink:
    """Called on a worker's thread, while the node's executor receives the answers."""

    def __init__(self, node: Any, detector_node: str) -> None:
        self._client = node.create_client(Detect, f"{detector_node}/detect")
        self._node, self.name, self.executor = node, node.resolve_topic_name(detector_node), ""
        self.stopping = threading.Event()

    def close(self) -> None:
        self._node.destroy_client(self._client)

    def connect(self) -> tuple[int, int]:
        answer = self._ask(Detect.Request(), _FIRST_ANSWER_SECONDS)
        self._scaling = Scaling(answer.input_width, answer.input_height, answer.scaling)
        self.executor, self._usual = answer.executor, 0.0
        return self._scaling.width, self._scaling.height

    def detect(self, frame: Image, clock: StageClock) -> list[Detection]:
        height, width = frame.shape[:2]
        size = self._scaling.scaled_size(width, height)
        sent = resized(frame, size) if size[0] * size[1] < width * height else frame
        request = Detect.Request()
        request.compressed.format = "jpeg"
        request.compressed.data.frombytes(cv2.imencode(".jpg", sent, _JPEG)[1].tobytes())
        clock.lap("preprocess")
        patience = max(_PATIENCE * self._usual, _LEAST_PATIENCE)
        started = time.perf_counter()
        answer = self._ask(request, patience if self._usual else _FIRST_DETECTION_SECONDS)
        taken = time.perf_counter() - started
        self._usual = max(taken, 0.9 * self._usual + 0.1 * taken)
        clock.lap("remote")
        zoom = width / sent.shape[1], height / sent.shape[0]
        detections = [detection_of(each, *zoom) for each in answer.detections]
        if not all(map(_is_sound, detections)):
            raise FrameError(f"{self.name} answered with a box or a score that cannot be")
        return detections

    def _ask(self, request: Any, seconds: float) -> Any:
        if not self._client.service_is_ready():
            raise ExecutorError(f"no service {self.name}/detect is visible")
        future, answered = self._client.call_async(request), threading.Event()
        future.add_done_callback(lambda _: answered.set())
        limit = time.monotonic() + seconds
        while not answered.wait(min(limit - time.monotonic(), _STOP_POLL_SECONDS)):
            if future.done():
                break
            if time.monotonic() >= limit or self.stopping.is_set():
                self._client.remove_pending_request(future)
                raise ExecutorError(f"it gave no answer in {seconds:.2f} s")
        if not (answer := future.result()).success:
            # Only a working detector describes itself.
            raise (FrameError if answer.executor else ExecutorError)(answer.message)
        return answer


def _is_sound(detection: Detection) -> bool:
    box = detection.box
    return all(map(math.isfinite, box)) and min(box[2:]) >= 0 and 0 <= detection.score <= 1
