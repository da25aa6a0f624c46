"""The schedule in real time: a thread for each input, and one for each detector."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tiercel.detection.result import Detection
from tiercel.errors import DeviceError, ExecutorError, FrameError, TiercelError
from tiercel.frames.frame import Frame
from tiercel.frames.reader import FIRST_RETRY_SECONDS, Input
from tiercel.frames.redaction import redact
from tiercel.frames.sources import find_input
from tiercel.image import Image
from tiercel.pipeline.cameras.channel import Channel, SchedulerStatus
from tiercel.pipeline.cameras.feed import ENDED, Feed
from tiercel.pipeline.cameras.links import DetectorLink
from tiercel.pipeline.cameras.motion import MotionWatch
from tiercel.pipeline.cameras.schedule import Job, Schedule
from tiercel.pipeline.cameras.settings import ChannelSettings, SchedulerSettings
from tiercel.realtime.clock import QUEUE_WAIT, StageClock

Deliver = Callable[[Frame, float], None]

_TRIAL_RUNS = 5
_TRIAL_SECONDS = 1.0
_LAST_RETRY_SECONDS = 2.0
_CLOSE_SECONDS = 0.5


class Result(NamedTuple):
    """Times are on `time.perf_counter`. `clock` has run since the channel began to wait."""

    channel: Channel
    frame: Frame
    image: Image
    captured: float
    detections: list[Detection]
    executor: str
    clock: StageClock


class Scheduler:
    """The callbacks run on its threads, and one channel's results come in order.

    `on_problem` gets a text, and the name of the channel or detector that it is about.
    A detector whose device has failed is not tried again, and `fault` holds the error.
    With `every_frame` a file waits for its frames to be served, instead of playing in real time.
    """

    def __init__(
        self,
        settings: SchedulerSettings,
        links: Sequence[DetectorLink],
        on_result: Callable[[Result], None],
        on_problem: Callable[[str, str], None],
        *,
        every_frame: bool = False,
    ) -> None:
        self._settings, self._every_frame = settings, every_frame
        self._on_result, self._on_problem = on_result, on_problem
        self.fault: DeviceError | None = None
        self._schedule = Schedule(settings)
        self._feeds: dict[Channel, Feed] = {}
        self._detector_problems: dict[str, str] = {}
        self._lock = threading.Lock()
        self._work_is_waiting = threading.Condition(self._lock)
        self._frame_was_taken = threading.Condition(self._lock)
        self._closed = threading.Event()
        self._motion_rate = settings.motion_rate if settings.policy == "deadline" else 0
        if self._motion_rate:
            MotionWatch.warm_up()
        self._tried = {link: threading.Event() for link in links}
        self._workers = [
            threading.Thread(target=self._work, args=pair, name="tiercel-detector", daemon=True)
            for pair in self._tried.items()
        ]
        for worker in self._workers:
            worker.start()

    def await_detectors(self, links: Sequence[DetectorLink]) -> None:
        """Until each of these has been measured, or has failed once."""
        for link in links:
            self._tried[link].wait()

    def add_all(self, channels: Mapping[str, ChannelSettings]) -> list[Deliver]:
        """Admit all or none before any starts: opening inputs slows the detectors for a moment."""
        sources = [
            find_input(each.input, each.topic) if each.input else None for each in channels.values()
        ]
        shown = {
            name: own.changed(input=source.name) if source else own
            for (name, own), source in zip(channels.items(), sources, strict=True)
        }
        with self._lock:
            admitted = self._schedule.add(shown, time.perf_counter())
        return list(map(self._start, admitted, channels.values(), sources))

    def add(self, name: str, settings: ChannelSettings) -> Deliver:
        """Start an input's channel. For a topic, call the result with each frame and its time."""
        return self.add_all({name: settings})[0]

    def _start(self, channel: Channel, settings: ChannelSettings, source: Input | None) -> Deliver:
        motion = MotionWatch(self._motion_rate)

        def deliver(frame: Frame, captured: float) -> None:
            self._deliver(channel, motion, frame, captured)

        def complain(text: str) -> None:
            self._complain(channel, text)

        if source:
            feed = Feed(source, deliver, complain, loop=settings.loop, paced=not self._every_frame)
            self._feeds[channel] = feed
            feed.reader.thread.start()
        return deliver

    def remove(self, name: str) -> None:
        with self._lock:
            channel = self._schedule.channels[name]
            self._schedule.remove(name, time.perf_counter())
        if channel in self._feeds:
            self._feeds.pop(channel).reader.stopping.set()

    def complain(self, name: str, text: str) -> None:
        """Say why a topic's frames do not come."""
        self._complain(self._schedule.channels[name], text)

    @property
    def is_done(self) -> bool:
        """Every channel was a file, and its last frame has been served."""
        with self._lock:
            return all(
                each in self._feeds
                and self._feeds[each].has_ended
                and not (each.capture or each.in_service)
                for each in self._schedule.channels.values()
            )

    def status(self) -> SchedulerStatus:
        with self._lock:
            capacity, now = self._schedule.capacity, time.perf_counter()
            channels = [each.status(now) for each in self._schedule.channels.values()]
            figures = capacity.rate, capacity.demand, capacity.shortfall()
            return SchedulerStatus(*figures, channels, dict(self._detector_problems))

    def failures(self) -> list[str]:
        """Why files could not be read to their ends."""
        return [
            f"channel {each.name}: {feed.failure}"
            for each, feed in self._feeds.items()
            if feed.failure
        ]

    def close(self) -> None:
        for feed in self._feeds.values():
            feed.reader.stopping.set()
        with self._lock:
            self._closed.set()
            self._work_is_waiting.notify_all()
            self._frame_was_taken.notify_all()
        for worker in self._workers:
            worker.join()
        limit = time.monotonic() + _CLOSE_SECONDS
        for feed in self._feeds.values():
            feed.reader.thread.join(max(limit - time.monotonic(), 0))

    def _deliver(
        self, channel: Channel, motion: MotionWatch, frame: Frame, captured: float
    ) -> None:
        try:
            moves = motion.moves(frame, captured)
        except FrameError as error:
            self._reject(channel, error)
            return
        with self._lock:
            while self._every_frame and channel.capture and not self._closed.is_set():
                self._frame_was_taken.wait()
            channel.problem = ""
            if moves:
                self._schedule.stir(channel, time.perf_counter())
            if self._schedule.offer(channel, frame, captured) or moves:
                self._work_is_waiting.notify()

    def _reject(self, channel: Channel, error: Exception) -> None:
        channel.rejected += 1
        self._complain(channel, f"rejected a frame: {_cause(error)}")

    def _complain(self, channel: Channel, text: str) -> None:
        channel.problem = redact(text)
        if text != ENDED:
            self._on_problem(f"channel {channel.name}: {channel.problem}", channel.name)

    def _work(self, link: DetectorLink, tried: threading.Event) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._closed.is_set():
            try:
                self._measure(link)
                tried.set()
                while job := self._next_job(link):
                    self._serve(link, job)
                    delay = FIRST_RETRY_SECONDS
            except Exception as error:  # noqa: BLE001 - the other detectors carry on
                text = f"{link.name} is left out: {_cause(error)}"
                with self._lock:
                    self._schedule.capacity.forget(link)
                    self._detector_problems[link.name] = text
                    self._work_is_waiting.notify()
                if isinstance(error, DeviceError):
                    self.fault = self.fault or error
                    tried.set()
                    return
                if not self._closed.is_set():
                    self._on_problem(text, link.name)
                tried.set()
                self._closed.wait(delay)
                delay = min(2 * delay, _LAST_RETRY_SECONDS)

    def _measure(self, link: DetectorLink) -> None:
        width, height = link.connect()
        sample, durations = np.full((height, width, 3), 128, np.uint8), list[float]()
        while len(durations) < _TRIAL_RUNS and sum(durations) < _TRIAL_SECONDS:
            started = time.perf_counter()
            link.detect(sample, StageClock())
            durations.append(time.perf_counter() - started)
        with self._lock:
            for seconds in durations:
                self._schedule.capacity.record(link, seconds)

    def _next_job(self, link: DetectorLink) -> Job | None:
        with self._lock:
            while not self._closed.is_set():
                if not self._schedule.capacity.uses(link):
                    raise ExecutorError("it is too slow for these deadlines")
                self._detector_problems.pop(link.name, None)
                if job := self._schedule.take(now := time.perf_counter()):
                    self._work_is_waiting.notify()  # another detector may find work too
                    self._frame_was_taken.notify_all()
                    return job
                pause = self._schedule.next_turn() - now
                self._work_is_waiting.wait(None if pause == math.inf else max(pause, 0))
        return None

    def _serve(self, link: DetectorLink, job: Job) -> None:
        channel, (frame, captured, waiting_since, _) = job.channel, job.capture
        clock = StageClock(waiting_since)
        clock.lap(QUEUE_WAIT)
        try:
            image = frame.image
            clock.lap("convert")
            detections = link.detect(image, clock)
            if not channel.removed:
                self._on_result(
                    Result(channel, frame, image, captured, detections, link.executor, clock)
                )
        except ExecutorError:
            with self._lock:
                self._schedule.give_back(job, time.perf_counter())
            raise
        except Exception as error:  # noqa: BLE001 - one frame must not stop the other channels
            self._reject(channel, error)
            with self._lock:
                self._schedule.drop(job, time.perf_counter())
        else:
            score = detections[0].score if detections else 0.0
            with self._lock:
                self._schedule.finish(job, link, score, time.perf_counter())


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, TiercelError) else repr(error)
