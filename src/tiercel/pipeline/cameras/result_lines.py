"""A line of JSON for each of a scheduler's results."""

import json
import threading
import time
from typing import IO

from tiercel.pipeline.cameras.scheduler import Result


class ResultLines:
    """Channels are named by their numbers. Times count from `started`. Threads may share it."""

    def __init__(self, file: IO[str]) -> None:
        self.started = time.perf_counter()
        self.failure: OSError | None = None
        self._file, self._lock = file, threading.Lock()

    def write(self, result: Result) -> None:
        detections = [
            {
                "label": each.label,
                "score": round(each.score, 4),
                "box": [round(side, 2) for side in each.box],
            }
            for each in result.detections
        ]
        with self._lock:
            line = {
                "channel": int(result.channel.name),
                "frame": result.frame.index,
                **({"name": result.frame.name} if result.frame.name else {}),
                "captured": round(result.captured - self.started, 4),
                "finished": round(time.perf_counter() - self.started, 4),
                "detections": detections,
            }
            try:
                self._file.write(json.dumps(line) + "\n")
            except OSError as error:  # it is no fault of the detector that called
                self.failure = error
