"""The `tracker` node: many targets with stable ids."""

import time
from typing import Any

from geometry_msgs.msg import PoseArray
from tiercel_perception.msg import TrackArray
from tiercel_perception.srv import StartTrack, StopTrack
from vision_msgs.msg import Detection2DArray

from tiercel.box import Box
from tiercel.errors import SettingError
from tiercel.image import Image
from tiercel.pipeline.node_settings import IntakeSettings, TargetSettings
from tiercel.pipeline.target import TargetReport
from tiercel.pipeline.targets import Targets
from tiercel.pipeline.tracker_choice import checked_choice, chosen_tracker
from tiercel.realtime.clock import StageClock
from tiercel.ros import track_messages
from tiercel.ros.frame_node import FrameNode
from tiercel.ros.messages import stamp_ns, time_ns
from tiercel.ros.qos import input_qos


class TrackerNode(FrameNode):
    """Changed tracker settings apply to the targets that start afterwards."""

    kind = "tracker"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # One for the node's life, so that no id is used twice.
        self._targets = Targets(
            self.settings[TargetSettings],
            lambda: chosen_tracker(self.settings.values),
            self.notices.warn,
        )
        self.create_command(StartTrack, "~/start", self._start_track)
        self.create_command(StopTrack, "~/stop", self._stop_track)

    @property
    def executor_name(self) -> str:
        return self._spare.executor

    def set_up(self, _sample: Image) -> None:
        self._spare = chosen_tracker(self.settings.values)  # it keeps a network loaded
        self._spare.warm_up()
        self._targets.settings = self.settings[TargetSettings]
        self._boxes = self.create_result(Detection2DArray, "~/boxes")
        self._tracks = self.create_result(TrackArray, "~/tracks")
        self._poses = self.create_result(PoseArray, "~/poses")

    def release(self) -> None:
        self._targets.reset()
        vars(self).pop("_spare", None)

    def start(self) -> None:
        # Best effort hears every publisher, and these messages are too small to be lost to size.
        qos = input_qos(reliable=self.settings[IntakeSettings].lossless)
        topic = self._targets.settings.targets_topic
        self.create_input(Detection2DArray, topic, self._on_targets, qos)
        super().start()

    def forget(self) -> None:
        self._targets.reset()

    def apply_changes(self, changes: dict[str, Any]) -> None:
        checked_choice(self.settings.values | changes)
        self._targets.settings = self._targets.settings.changed(**TargetSettings.own(changes))

    def figures(self) -> dict[str, object]:
        own = {"targets": len(self._targets), "target_bytes": self._targets.nbytes}
        return own | super().figures()

    def process(self, frame: Image, header: Any, clock: StageClock) -> None:
        reports = self._targets.update(frame, stamp_ns(header) or time.monotonic_ns(), clock)
        rays = self._bearings(reports, frame)
        self._boxes.publish(track_messages.boxes_message(reports, header))
        tracks = track_messages.tracks_message(reports, rays, header)
        self._tracks.publish(tracks)
        if rays is not None and self._poses.get_subscription_count():
            self._poses.publish(track_messages.poses_message(tracks))

    def _bearings(self, reports: list[TargetReport], frame: Image) -> list[list[float]] | None:
        try:
            return track_messages.bearings_of(reports, self.camera.camera_of(frame))
        except SettingError as error:
            if self._poses.get_subscription_count():
                self.notices.warn(f"no poses: {error}")
            return None

    def _on_targets(self, message: Any) -> None:
        if message.detections:
            self._targets.offer(track_messages.labelled_boxes(message), stamp_ns(message.header))

    def _start_track(self, request: Any, response: Any) -> None:
        box = Box(request.x, request.y, request.width, request.height)
        with self.working:
            response.id = self._targets.start(box, request.label, time_ns(request.stamp))

    def _stop_track(self, request: Any, _response: Any) -> None:
        with self.working:
            if request.all:
                self._targets.stop_all()
            else:
                self._targets.stop(request.id)
