"""The `scheduler` node: many cameras share its detectors."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from tiercel_perception.msg import ChannelStatus, ChannelStatusArray
from tiercel_perception.srv import AddChannel, RemoveChannel
from vision_msgs.msg import Detection2DArray

from tiercel.detection.settings import DetectorSettings
from tiercel.errors import SettingError, TiercelError
from tiercel.frames.frame import Deferred, Frame
from tiercel.frames.sources import find_input
from tiercel.pipeline.cameras.channel import SchedulerStatus
from tiercel.pipeline.cameras.feed import ENDED
from tiercel.pipeline.cameras.links import DetectorLink, LocalLink, local_links
from tiercel.pipeline.cameras.scheduler import Result, Scheduler
from tiercel.pipeline.cameras.settings import (
    ChannelSettings,
    SchedulerSettings,
    channels_in,
    check_channel_name,
    names_in,
)
from tiercel.pipeline.node_settings import SiteSettings
from tiercel.realtime.process import freeze_garbage
from tiercel.ros.base_node import BaseNode, explain
from tiercel.ros.detection_messages import boxes_message
from tiercel.ros.image_input import Arrival, ImageInput
from tiercel.ros.messages import image_message, stamp_message, stamp_ns
from tiercel.ros.remote_detector import RemoteLink
from tiercel.ros.timing import FrameCounts, TimingReporter

_DISCOVERY_SECONDS = 3.0  # for remote detectors, before their absence is reported


@dataclass
class _Ports:
    """A channel's topics."""

    boxes: Any
    image: Any
    subscription: ImageInput | None
    undo: contextlib.ExitStack


class SchedulerNode(BaseNode):
    """A channel in the parameters waits, with a warning, until the detectors have room for it."""

    kind = "scheduler"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._scheduler: Scheduler | None = None
        self._local: list[LocalLink] = []
        self._remote: list[RemoteLink] = []
        self._ports: dict[str, _Ports] = {}
        self._publishing = threading.Lock()  # so that no publisher is destroyed while in use
        self.create_command(AddChannel, "~/add", self._on_add)
        self.create_command(RemoveChannel, "~/remove", self._on_remove)

    def prepare(self) -> None:
        self._wanted = channels_in(self.settings.values)
        for channel in self._wanted.values():
            if channel.input:
                find_input(channel.input, channel.topic)
        site = self.settings[SiteSettings]
        if not site.detector_nodes or site.also_local:
            self._local = local_links(self.settings[DetectorSettings])
        self._timing = TimingReporter(self, lossless=False)
        self._status = self.create_output(ChannelStatusArray, "~/channels")

    def start(self) -> None:
        self._timing.restart(self._local[0].executor if self._local else "")
        names = names_in(self.settings[SiteSettings].detector_nodes)
        self._remote = [RemoteLink(self, name) for name in dict.fromkeys(names)]
        self._detectors_due = time.monotonic() + (_DISCOVERY_SECONDS if names else 0)
        self._links: list[DetectorLink] = [*self._local, *self._remote]
        self._scheduler = Scheduler(
            self.settings[SchedulerSettings],
            self._links,
            self._publish,
            self._warn,
        )
        self._scheduler.await_detectors(self._local)
        freeze_garbage()
        self._admit_wanted()
        self.get_logger().info(f"active with {len(self._ports)} of {len(self._wanted)} channels")

    def stop(self) -> None:
        super().stop()
        for link in self._remote:
            link.stopping.set()
        if self._scheduler:
            self._scheduler.close()
            self._scheduler = None
        for name in list(self._ports):
            self._close(name)
        while self._remote:
            self._remote.pop().close()

    def release(self) -> None:
        self._local, self._links = [], []

    def reconfigure(self, changes: dict[str, Any]) -> None:
        if own := DetectorSettings.own(changes):
            if not self._local:
                raise SettingError(f"set {', '.join(own)} on the detector nodes")
            self._local[0].detector.configure(**own)

    def poll(self) -> None:
        assert self._scheduler
        if self._scheduler.fault:
            self.report_fault(self._scheduler.fault)
        for ports in self._ports.values():
            if ports.subscription:
                ports.subscription.poll()

    def figures(self) -> dict[str, object]:
        assert self._scheduler
        waiting = self._admit_wanted()
        status = self._scheduler.status()
        for about, text in _problems(status):
            self._warn(text, about)
        message = ChannelStatusArray(capacity=status.capacity, demand=status.demand)
        message.header.stamp = self.get_clock().now().to_msg()
        message.channels = [ChannelStatus(**each._asdict()) for each in status.channels]
        message.channels += [ChannelStatus(name=name, problem=waiting[name]) for name in waiting]
        self._status.publish(message)
        return {
            "executor": ", ".join(sorted({link.executor for link in self._links} - {""})),
            "channels": len(status.channels),
            "channels_waiting": len(waiting),
            "capacity_hz": f"{status.capacity:.1f}",
            "demand_hz": f"{status.demand:.1f}",
            "deadline_misses": self._timing.misses,
            **self._timing.figures(),
        }

    def _warn(self, text: str, about: str = "") -> None:
        if about in self._wanted or time.monotonic() >= self._detectors_due:
            self.notices.warn(text, about)

    def _admit_wanted(self) -> dict[str, str]:
        """Returns why each of the rest must wait."""
        waiting = {}
        for name, settings in self._wanted.items():
            try:
                if name not in self._ports:
                    self._open(name, settings)
            except TiercelError as error:
                waiting[name] = explain(error)
        if waiting:
            self._warn(f"{next(iter(waiting.values()))}. Waiting: {', '.join(waiting)}")
        return waiting

    def _on_add(self, request: Any, _response: Any) -> None:
        check_channel_name(request.name)
        if request.name in self._wanted:
            raise SettingError(f"there is a channel {request.name} already")
        fields = {name: getattr(request, name) for name in ChannelSettings.declarations()}
        self._open(request.name, settings := ChannelSettings(**fields))
        self._wanted[request.name] = settings

    def _on_remove(self, request: Any, _response: Any) -> None:
        if request.name not in self._wanted:
            known = ", ".join(self._wanted) or "none"
            raise SettingError(f"unknown channel {request.name!r}; the channels are: {known}")
        if request.name in self._ports:
            self._close(request.name)
        del self._wanted[request.name]

    def _open(self, name: str, settings: ChannelSettings) -> None:
        assert self._scheduler
        with self._publishing, contextlib.ExitStack() as undo:
            deliver = self._scheduler.add(name, settings)
            undo.callback(self._scheduler.remove, name)
            try:
                boxes = self.create_output(Detection2DArray, f"~/{name}/boxes")
                undo.callback(self.destroy_output, boxes)
                image = self.create_output(ImageMessage, f"~/{name}/image")
                undo.callback(self.destroy_output, image)
                subscription = None
                if not settings.input:
                    subscription = ImageInput(
                        self,
                        self.resolve_topic_name(settings.topic),
                        lambda arrival: deliver(_frame_of(arrival), arrival.time),
                        functools.partial(self._scheduler.complain, name),
                    )
                    undo.callback(subscription.close)
            except Exception as error:  # noqa: BLE001 - rclpy has no common base for its errors
                raise SettingError(f"ROS refuses a topic of channel {name}: {error}") from None
            self._ports[name] = _Ports(boxes, image, subscription, undo.pop_all())

    def _close(self, name: str) -> None:
        with self._publishing:
            self._ports.pop(name).undo.close()

    def _publish(self, result: Result) -> None:
        channel, frame = result.channel, result.frame
        with self._publishing:
            if channel.removed:
                return
            ports = self._ports[channel.name]
            if ports.subscription:
                header = Header(stamp=stamp_message(frame.stamp_ns or 0), frame_id=frame.frame_id)
            else:
                age_ns = round((time.perf_counter() - result.captured) * 1e9)
                stamp = stamp_message(max(self.get_clock().now().nanoseconds - age_ns, 0))
                header = Header(stamp=stamp, frame_id=frame.frame_id or channel.name)
            if ports.image.get_subscription_count():
                ports.image.publish(image_message(result.image, header))
            ports.boxes.publish(boxes_message(result.detections, header))
            result.clock.lap("publish")
            counts = FrameCounts(channel.served + 1, channel.dropped, 0, channel.rejected)
            if ports.subscription:
                counts.dropped += ports.subscription.overtaken
                counts.lost = ports.subscription.lost
            self._timing.report(
                header, result.clock, result.executor, channel.deadline * 1e3, counts
            )


def _frame_of(arrival: Arrival) -> Frame:
    header, pixels = arrival.message.header, Deferred(arrival.frame, arrival.frame)
    return Frame(pixels, stamp_ns=stamp_ns(header), frame_id=header.frame_id)


def _problems(status: SchedulerStatus) -> Iterator[tuple[str, str]]:
    """Each with what it is about. The last is shown first."""
    for each in status.channels:
        if each.problem not in ("", ENDED):
            yield each.name, f"channel {each.name}: {each.problem}"
    yield from status.detector_problems.items()
    if status.shortfall:
        yield "", f"every channel is served late alike: {status.shortfall}"
