"""The calibration of a node's frames, from a file or from the topic beside them."""

from typing import Any

from rclpy.qos import DurabilityPolicy
from sensor_msgs.msg import CameraInfo

from tiercel.errors import FrameError, SettingError
from tiercel.frames.calibration import Camera
from tiercel.image import Image
from tiercel.pipeline.node_settings import CameraSettings, IntakeSettings
from tiercel.ros.base_node import BaseNode
from tiercel.ros.image_input import camera_info_topic, image_topic
from tiercel.ros.qos import input_qos, latched_qos


class CameraInput:
    """Made while the node is configured. `listen` on activation, and `poll` regularly."""

    def __init__(self, node: BaseNode) -> None:
        settings = node.settings[CameraSettings]
        self._node, self._topic = node, camera_info_topic(node)
        self._rectified = settings.is_rectified(image_topic(node))
        self._given = Camera.from_yaml(settings.calibration) if settings.calibration else None

    @property
    def has_spoken(self) -> bool:
        return bool(self._given or self._info)

    def listen(self) -> None:
        self._info: Any = None
        self._latched = False
        if not self._given:
            # Best effort hears every publisher, and these messages are too small to be lost.
            qos = input_qos(reliable=self._node.settings[IntakeSettings].lossless)
            self._node.create_input(CameraInfo, self._topic, self._on_info, qos)

    def poll(self) -> None:
        """A driver that sent its calibration once, and latched it, has to be asked for it."""
        if not self.has_spoken and not self._latched:
            publishers = self._node.get_publishers_info_by_topic(self._topic)
            durabilities = [each.qos_profile.durability for each in publishers]
            if DurabilityPolicy.TRANSIENT_LOCAL in durabilities:
                self._latched = True
                self._node.create_input(CameraInfo, self._topic, self._on_info, latched_qos())

    def camera_of(self, frame: Image) -> Camera:
        """Raises a `SettingError` that says why there is none."""
        if not self.has_spoken:
            raise SettingError(
                f"nothing has arrived on {self._topic}: remap camera_info, or set calibration"
            )
        camera = self._given or Camera.from_info(self._info)
        camera = (camera.rectified() if self._rectified else camera).checked()
        try:
            camera.check_size(frame.shape[1], frame.shape[0])
        except FrameError as error:
            raise SettingError(str(error)) from None
        return camera

    def _on_info(self, message: Any) -> None:
        self._info = message
