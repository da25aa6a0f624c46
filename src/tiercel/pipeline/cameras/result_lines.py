"""A line of JSON for each of a scheduler's results."""

import json
import threading
import time
from io import FileIO

from tiercel.pipeline.cameras.scheduler import Result


class ResultLines:
    """Channels are named by their numbers. Times count from `started`. Threads may share it."""

    def __init__(self, file: FileIO) -> None:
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
            if not self.failure:
                self._append(f"{json.dumps(line)}\n".encode())

    def _append(self, line: bytes) -> None:
        """If the disk fills up, the file still ends with a whole line."""
        end = self._file.tell()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self.failure = error
            self._file.truncate(end)
