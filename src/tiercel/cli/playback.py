"""Play an input through a command, with progress and a sensible Ctrl-C."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tiercel.cli import console
from tiercel.frames.sources import Frame, FrameSource
from tiercel.realtime.signals import interrupt, stop_requests


@contextlib.contextmanager
def playback(
    source: FrameSource, duration: float, verb: str, executor: str, out: Path | str
) -> Iterator[Iterator[Frame]]:
    """Yield the frames of the first `duration` seconds, or all for 0, and then print a summary."""
    count, started = 0, time.monotonic()

    def frames() -> Iterator[Frame]:
        nonlocal count
        for frame in itertools.takewhile(lambda each: not duration or each.time < duration, source):
            count += 1
            yield frame
            advance()

    on_stop = source.close if source.live else interrupt
    alarm = threading.Timer(duration, source.close)  # a camera may fall silent
    if source.live and 0 < duration < threading.TIMEOUT_MAX:
        alarm.start()
    try:
        with stop_requests(on_stop), console.progress_bar(verb, source.length) as advance:
            yield frames()
    finally:
        alarm.cancel()
    missing = {"unreadable": source.skipped, "dropped": source.dropped}
    notes = "".join(f", {number} {fate}" for fate, number in missing.items() if number)
    console.say(f"{count} frames in {time.monotonic() - started:.1f} s on {executor}{notes}: {out}")
