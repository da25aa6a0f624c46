"""Where the SiamRPN++ tracker's time goes, how steady it is, and the memory that it takes."""

import subprocess
import sys

import numpy as np

from tiercel.errors import TiercelError
from tiercel.evaluation.table import Table, latency_table
from tiercel.evaluation.timings import TOTAL, Timings
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.executors.threads import set_threads
from tiercel.frames.frame import DEFAULT_RATE
from tiercel.realtime.clock import StageClock
from tiercel.tracking.siamrpn import SiamRpnTracker

_WIDTH, _HEIGHT, _SIDE = 1920, 1080, 100
_GAP = 4  # pixels between a target at the edge and the edge, as far as it sways
_PLACES = {  # shifts from the centre, across and down
    "centre": (0, 0),
    "edge": ((_WIDTH - _SIDE) // 2 - _GAP, 0),
    "corner": ((_WIDTH - _SIDE) // 2 - _GAP, (_HEIGHT - _SIDE) // 2 - _GAP),
}
# A process of its own, since this one holds the benchmark's frames.
_TRACK_AND_REPORT = f"""
import numpy, tiercel
from tiercel.tracking.siamrpn import SiamRpnTracker
tiercel.set_threads(1)
frame = numpy.random.default_rng(0).integers(0, 256, ({_HEIGHT}, {_WIDTH}, 3), numpy.uint8)
tracker = SiamRpnTracker(executor="cpu")
tracker.start(frame, (900, 500, {_SIDE}, {_SIDE}))
for _ in range(30):
    tracker.update(frame)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def stages_and_places(length: int) -> tuple[Table, Table]:
    """Each stage's time at 1080p, and preprocessing by the target's place. Places take turns."""
    set_threads(1)
    centred, (box,) = swaying_targets((_WIDTH, _HEIGHT), _SIDE, count=1, length=8)
    runs = []
    for across, down in _PLACES.values():
        frames = [np.roll(frame, (down, across), axis=(0, 1)) for frame in centred]
        tracker = SiamRpnTracker(executor="cpu")
        tracker.warm_up()
        tracker.start(frames[0], box._replace(x=box.x + across, y=box.y + down))
        runs.append((tracker, frames, Timings()))
    for index in range(1, length + 1):
        for tracker, frames, timings in runs:
            clock = StageClock()
            tracker.update(frames[index % len(frames)], clock)
            timings.add(index / DEFAULT_RATE, clock.stages_ms | {TOTAL: clock.total_ms})

    summaries = [timings.summaries() for *_, timings in runs]
    places = Table(
        f"SiamRPN++ by the target's place in {_WIDTH}x{_HEIGHT}, one thread",
        ("place", "preprocess ms", "x the centre's", "ms a frame", "p99 / median"),
        timings={name: timings for name, (*_, timings) in zip(_PLACES, runs, strict=True)},
    )
    for name, stages in zip(_PLACES, summaries, strict=True):
        preprocess, total = stages["preprocess"].median, stages[TOTAL]
        share = preprocess / summaries[0]["preprocess"].median
        places.rows.append((name, preprocess, share, total.median, total.p99 / total.median))
    return latency_table("SiamRPN++ by stage, one thread, ms", summaries[0]), places


def memory() -> Table:
    """The peak of a whole process that tracks one target at 1080p. Linux only."""
    SiamRpnTracker(executor="cpu").warm_up()  # the child then loads kernels, and compiles none
    child = subprocess.run(
        [sys.executable, "-c", _TRACK_AND_REPORT], capture_output=True, text=True, check=False
    )
    if child.returncode:
        reason = child.stderr.strip().rpartition("\n")[2]
        raise TiercelError(f"cannot measure the tracker's memory: {reason}")
    peak = int(child.stdout) * 1024 / 1e6
    return Table("SiamRPN++ memory", ("process", "peak resident MB"), [("one target", peak)])
