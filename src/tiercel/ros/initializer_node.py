"""The `initializer` node: the first pose and points of a moving camera."""

from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image as ImageMessage
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from tiercel_perception.msg import InitializerStatus

from tiercel.errors import SettingError
from tiercel.frames.drawing import draw_matches
from tiercel.image import Image
from tiercel.initialization.attempt import Map
from tiercel.initialization.settings import InitializerSettings
from tiercel.pipeline.first_map import StreamInitializer
from tiercel.pipeline.node_settings import MapSettings
from tiercel.realtime.clock import StageClock
from tiercel.ros import map_messages
from tiercel.ros.frame_node import FrameNode
from tiercel.ros.messages import image_message, stamp_ns

UNCALIBRATED = "uncalibrated"

_FRAMES_BEFORE_CAMERA_INFO = 5  # it may be discovered a moment after the images
_PICTURE_SIDE = 1280


class InitializerNode(FrameNode):
    """Rests after its map until it is reset, unless it is continuous."""

    kind = "initializer"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.create_command(Trigger, "~/reset", self._reset)

    @property
    def executor_name(self) -> str:
        return self._initializer.executor

    def set_up(self, _sample: Image) -> None:
        self._initializer = StreamInitializer(self.settings[InitializerSettings])
        self._pose = self.create_result(PoseStamped, "~/pose", latched=True)
        self._points = self.create_result(PointCloud2, "~/points", latched=True)
        self._transforms = self.create_result(TFMessage, "/tf", latched=True)
        self._status = self.create_result(InitializerStatus, "~/status", latched=True)
        # Never lossless, because a latched history would keep every picture.
        self._matches = self.create_output(ImageMessage, "~/matches", latched=True)

    def release(self) -> None:
        vars(self).pop("_initializer", None)

    def start(self) -> None:
        self._maps = self._uncalibrated = 0
        super().start()

    def forget(self) -> None:
        self._initializer.reset()
        self._has_map, self._reason = False, ""

    def apply_changes(self, changes: dict[str, Any]) -> None:
        if own := InitializerSettings.own(changes):
            self._initializer = StreamInitializer(self.settings[InitializerSettings].changed(**own))
        if "continuous" in changes and self._has_map:
            self._initializer.reset()  # its first view is as old as the rest has been long

    def figures(self) -> dict[str, object]:
        return {"maps": self._maps, "reason": self._reason} | super().figures()

    def process(self, frame: Image, header: Any, clock: StageClock) -> None:
        settings = self.settings[MapSettings]
        if self._has_map and not settings.continuous:
            return
        try:
            camera = self.camera.camera_of(frame)
        except SettingError as error:
            self._refuse(str(error), header)
            return
        result = self._initializer.add(frame, camera, stamp_ns(header), clock)
        attempt = result.attempt
        self._reason = attempt.reason.value
        status = map_messages.status_message(result, header)
        if attempt.map:
            self._publish(attempt.map, header, settings)
            if not self._has_map:
                self.get_logger().info(status.explanation)
            self._has_map, self._maps = True, self._maps + 1
        self._status.publish(status)
        if self._matches.get_subscription_count() or (attempt.map and not settings.continuous):
            caption = f"{self._reason}  {attempt.inliers} of {attempt.matches} matches"
            pairs, inliers = attempt.matched_pixels, attempt.inlier_mask
            picture = draw_matches(frame, caption, pairs, inliers, _PICTURE_SIDE)
            self._matches.publish(image_message(picture, header))

    def _publish(self, found: Map, header: Any, settings: MapSettings) -> None:
        camera = Header(stamp=header.stamp, frame_id=header.frame_id.lstrip("/") or "camera")
        name = settings.first_view_frame.lstrip("/")
        if name == camera.frame_id:
            self.notices.warn(f"ignoring first_view_frame: {name} is the camera's own frame")
        if name in ("", camera.frame_id):
            name = f"{camera.frame_id}_first_view"
        first_view = Header(stamp=header.stamp, frame_id=name)
        self._transforms.publish(map_messages.transform_message(found, camera, name))
        self._pose.publish(map_messages.pose_message(found, first_view))
        self._points.publish(map_messages.cloud_message(found, first_view))

    def _refuse(self, cause: str, header: Any) -> None:
        self._reason = UNCALIBRATED
        self._uncalibrated += 1
        self._status.publish(
            InitializerStatus(header=header, reason=UNCALIBRATED, explanation=cause)
        )
        if self.camera.has_spoken or self._uncalibrated > _FRAMES_BEFORE_CAMERA_INFO:
            self.notices.warn(f"no map: {cause}")

    def _reset(self, _request: Any, _response: Any) -> None:
        with self.working:
            self.forget()
