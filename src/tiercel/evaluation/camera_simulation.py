"""Cameras and detectors on a simulated clock, round the real `Schedule`."""

import heapq
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tiercel.frames.frame import Frame
from tiercel.pipeline.cameras.channel import Channel
from tiercel.pipeline.cameras.schedule import Job, Schedule
from tiercel.pipeline.cameras.settings import ChannelSettings, SchedulerSettings

_FRAME = Frame(np.zeros((1, 1), np.uint8))


@dataclass(eq=False)
class SimulatedCamera:
    """An object moves in its view from `busy_from`. `results` are (captured, finished)."""

    channel: Channel
    period: float
    busy_from: float = math.inf
    is_on: bool = True
    results: list[tuple[float, float]] = field(default_factory=list)


@dataclass(eq=False)
class SimulatedDetector:
    """Each run takes `seconds`, give or take a fifth."""

    seconds: float
    is_on: bool = True
    is_busy: bool = False


class Simulation:
    """Add detectors, then cameras; change either between calls of `run`."""

    def __init__(self, settings: SchedulerSettings, seed: int = 0) -> None:
        self.schedule, self.now = Schedule(settings), 0.0
        self.cameras: dict[Channel, SimulatedCamera] = {}
        self.detectors: list[SimulatedDetector] = []
        self._watches_motion = bool(settings.motion_rate)
        self._random = random.Random(seed)
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._tickets = itertools.count()

    def add_detector(self, seconds: float) -> SimulatedDetector:
        self.detectors.append(detector := SimulatedDetector(seconds))
        for factor in (0.8, 1.0, 1.2, 1.2):
            self.schedule.capacity.record(detector, factor * seconds)
        return detector

    def kill(self, detector: SimulatedDetector) -> None:
        detector.is_on = False
        self.schedule.capacity.forget(detector)

    def add_camera(self, frame_rate: float = 30, **settings: float) -> SimulatedCamera:
        own = ChannelSettings(input="simulated").changed(**settings)
        (channel,) = self.schedule.add({f"camera_{next(self._tickets)}": own}, self.now)
        self.cameras[channel] = camera = SimulatedCamera(channel, 1 / frame_rate)
        self._after(self._random.uniform(0, camera.period), partial(self._capture, camera))
        return camera

    def run(self, seconds: float) -> None:
        end = self.now + seconds
        while self.now < end:
            turn = self._give_out_work()
            self.now = min(self._events[0][0] if self._events else end, turn, end)
            while self._events and self._events[0][0] <= self.now:
                heapq.heappop(self._events)[2]()

    def _give_out_work(self) -> float:
        """Returns when a detector that is left idle asks again."""
        for detector in self.detectors:
            if detector.is_on and not detector.is_busy and self.schedule.capacity.uses(detector):
                if not (job := self.schedule.take(self.now)):
                    return self.schedule.next_turn()
                detector.is_busy = True
                duration = detector.seconds * self._random.uniform(0.8, 1.2)
                self._after(duration, partial(self._finish, detector, job))
        return math.inf

    def _capture(self, camera: SimulatedCamera) -> None:
        if camera.is_on:
            if self._watches_motion and self.now >= camera.busy_from:
                self.schedule.stir(camera.channel, self.now)
            self.schedule.offer(camera.channel, _FRAME, self.now)
        if not camera.channel.removed:
            self._after(camera.period, partial(self._capture, camera))

    def _finish(self, detector: SimulatedDetector, job: Job) -> None:
        detector.is_busy, camera = False, self.cameras[job.channel]
        if detector.is_on:
            camera.results.append((job.capture.time, self.now))
            self.schedule.finish(job, detector, job.capture.time >= camera.busy_from, self.now)
        else:
            self.schedule.give_back(job, self.now)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._tickets), action))
