"""The `foreground` node: masks and boxes of what moves in front of a fixed camera."""

from typing import Any

from sensor_msgs.msg import Image as ImageMessage
from tiercel_perception.msg import ForegroundStatus
from vision_msgs.msg import Detection2DArray

from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.segmenter import ForegroundSegmenter
from tiercel.foreground.settings import SegmenterSettings
from tiercel.image import Image
from tiercel.realtime.clock import StageClock
from tiercel.ros.frame_node import FrameNode
from tiercel.ros.messages import boxes_message, image_message


class ForegroundNode(FrameNode):
    """Images and boxes are built only while someone subscribes to them."""

    kind = "foreground"

    @property
    def executor_name(self) -> str:
        return self._segmenter.executor

    def set_up(self, sample: Image) -> None:
        self._segmenter = ForegroundSegmenter(self.settings[SegmenterSettings])
        self._segmenter.warm_up()
        self._segmenter.apply(sample)
        self._state = SceneState.LEARNING
        self._mask = self.create_result(ImageMessage, "~/mask")
        self._background = self.create_result(ImageMessage, "~/background")
        self._boxes = self.create_result(Detection2DArray, "~/boxes")
        self._status = self.create_result(ForegroundStatus, "~/status")

    def release(self) -> None:
        vars(self).pop("_segmenter", None)

    def forget(self) -> None:
        self._segmenter.reset()

    def apply_changes(self, changes: dict[str, Any]) -> None:
        self._segmenter.configure(**SegmenterSettings.own(changes))

    def figures(self) -> dict[str, object]:
        return {"scene": self._state.name.lower(), **super().figures()}

    def process(self, frame: Image, header: Any, clock: StageClock) -> None:
        result = self._segmenter.apply(frame, clock)
        if self._mask.get_subscription_count():
            self._mask.publish(image_message(result.mask, header))
        if self._boxes.get_subscription_count():
            self._boxes.publish(boxes_message(result.boxes, "foreground", header))
        state = getattr(ForegroundStatus, result.state.name)
        self._status.publish(ForegroundStatus(header=header, state=state, reason=result.reason))
        if self._background.get_subscription_count():
            clock.lap("publish")
            background = self._segmenter.background()
            clock.lap("background")
            self._background.publish(image_message(background, header))
        self._state = result.state
        if result.state in (SceneState.CAMERA_MOVING, SceneState.LIGHTING_CHANGE):
            self.notices.warn(result.reason)
