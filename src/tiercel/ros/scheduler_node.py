"""The `scheduler` node: many cameras share its detectors."""

import functools
import threading
import time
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
from tiercel.ros.base_node import BaseNode
from tiercel.ros.detection_messages import boxes_message
from tiercel.ros.image_input import Arrival, ImageInput
from tiercel.ros.messages import decode_image, image_message, stamp_message, stamp_ns
from tiercel.ros.remote_detector import RemoteLink
from tiercel.ros.timing import FrameCounts, TimingReporter

_DISCOVERY_SECONDS = 3.0  # for remote detectors, before their absence is reported


@dataclass
class _Ports:
    """A channel's topics."""

    boxes: Any
    image: Any
    subscription: ImageInput | None = None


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
        self._timing.restart()
        names = names_in(self.settings[SiteSettings].detector_nodes)
        self._remote = [RemoteLink(self, name) for name in dict.fromkeys(names)]
        self._quiet_until = time.monotonic() + (_DISCOVERY_SECONDS if names else 0)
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
            self._close_ports(name)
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
        for ports in self._ports.values():
            if ports.subscription:
                ports.subscription.poll()

    def figures(self) -> dict[str, object]:
        assert self._scheduler
        self._admit_wanted()
        capacity, demand, shortfall, channels = self._scheduler.status()
        if shortfall:
            self._warn(f"every channel is served late alike: {shortfall}")
        message = ChannelStatusArray(capacity=capacity, demand=float(demand))
        message.header.stamp = self.get_clock().now().to_msg()
        message.channels = [ChannelStatus(**each._asdict()) for each in channels]
        self._status.publish(message)
        executors = {link.executor for link in self._links} - {""}
        return {
            "executor": ", ".join(sorted(executors)),
            "channels": len(channels),
            "channels_with_a_problem": sum(bool(each.problem) for each in channels),
            "capacity_hz": f"{capacity:.1f}",
            "demand_hz": f"{demand:.1f}",
            "deadline_misses": self._timing.misses,
            **self._timing.figures(),
        }

    def _warn(self, text: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self.notices.warn(text)

    def _admit_wanted(self) -> None:
        waiting = []
        for name, settings in self._wanted.items():
            try:
                if name not in self._ports:
                    self._open(name, settings)
            except TiercelError as error:
                waiting.append((name, error))
        if waiting:
            self._warn(f"{waiting[0][1]}. Waiting: {', '.join(name for name, _ in waiting)}")

    def _on_add(self, request: Any, _response: Any) -> None:
        check_channel_name(request.name)
        if request.name in self._wanted:
            raise SettingError(f"there is a channel {request.name} already")
        fields = {name: getattr(request, name) for name in ChannelSettings.declarations()}
        self._open(request.name, settings := ChannelSettings(**fields))
        self._wanted[request.name] = settings

    def _on_remove(self, request: Any, _response: Any) -> None:
        assert self._scheduler
        if request.name in self._ports or request.name not in self._wanted:
            self._scheduler.remove(request.name)
            self._close_ports(request.name)
        del self._wanted[request.name]

    def _open(self, name: str, settings: ChannelSettings) -> None:
        assert self._scheduler
        with self._publishing:
            deliver = self._scheduler.add(name, settings)
            self._ports[name] = ports = _Ports(
                self.create_output(Detection2DArray, f"~/{name}/boxes"),
                self.create_output(ImageMessage, f"~/{name}/image"),
            )
        if not settings.input:
            ports.subscription = ImageInput(
                self,
                self.resolve_topic_name(settings.topic),
                lambda arrival: deliver(_frame_of(arrival), arrival.time),
                functools.partial(self._scheduler.complain, name),
            )

    def _close_ports(self, name: str) -> None:
        with self._publishing:
            ports = self._ports.pop(name)
            self.destroy_output(ports.boxes)
            self.destroy_output(ports.image)
        if ports.subscription:
            ports.subscription.close()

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
            lost = ports.subscription.lost if ports.subscription else 0
            counts = FrameCounts(channel.served + 1, channel.dropped, lost, channel.rejected)
            self._timing.report(
                header, result.clock, result.executor, channel.deadline * 1e3, counts
            )


def _frame_of(arrival: Arrival) -> Frame:
    decoded = functools.cache(lambda: decode_image(arrival.message))
    header = arrival.message.header
    return Frame(Deferred(decoded, decoded), stamp_ns=stamp_ns(header), frame_id=header.frame_id)
