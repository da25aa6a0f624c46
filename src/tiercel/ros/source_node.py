"""The `source` node: publishes any input as a camera driver would."""

import math
import threading
import time
from typing import Any

from rclpy.duration import Duration
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from tiercel.errors import SettingError
from tiercel.frames.calibration import Camera
from tiercel.frames.frame import Frame
from tiercel.frames.sources import FrameSource, open_source
from tiercel.pipeline.node_settings import CameraSettings, SourceSettings
from tiercel.ros.base_node import BaseNode, explain
from tiercel.ros.messages import camera_info_message, image_message, stamp_message

# We see a subscriber a moment before it sees us, and it would miss the first frames.
_MATCHING_SECONDS = 0.3
_DELIVERY_SECONDS = 2
_BACKLOG_BYTES = 256 << 20
_LEAST_FRAME_BYTES = _BACKLOG_BYTES // 900  # so that the backlog fits the publisher's history too


class SourceNode(BaseNode):
    """Plays files at their own rate and exits at their end. Activating starts from the top."""

    kind = "source"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._source: FrameSource | None = None
        self._player: threading.Thread | None = None
        self._stopping = threading.Event()

    def prepare(self) -> None:
        settings = self.settings[SourceSettings]
        if not settings.input:
            raise SettingError("set input to a video, image folder, camera number, RTSP URL or bag")
        path = settings.calibration
        self._calibration = Camera.from_yaml(path) if path else None
        self._image = self.create_output(Image, "image", lossless=settings.lossless)
        self._camera_info = self.create_output(
            CameraInfo, "camera_info", lossless=settings.lossless
        )

    def start(self) -> None:
        self._published = self._unconfirmed_bytes = 0
        self._stopping.clear()
        source = self._open()
        self._player = threading.Thread(target=self._run, args=(source,), daemon=True)
        self._player.start()
        self.get_logger().info(f"active, playing {source.name} on {self._image.topic_name}")

    def stop(self) -> None:
        super().stop()
        self._stopping.set()
        if self._source:
            self._source.close()
        if self._player:
            self._player.join()
        self._source = self._player = None

    def figures(self) -> dict[str, object]:
        source = self._source
        assert source is not None
        return {
            "input": source.name,
            "published": self._published,
            "skipped": source.skipped,
            "dropped": source.dropped,
        }

    def _open(self) -> FrameSource:
        settings = self.settings[SourceSettings]
        self._source = open_source(
            settings.input, topic=settings.bag_topic, rate=settings.rate, on_skip=self.notices.warn
        )
        return self._source

    def _run(self, source: FrameSource) -> None:
        try:
            if not source.live:
                self._await_subscribers()
            self._play(source)
            while self.settings[SourceSettings].loop and not self._stopping.is_set():
                self._play(self._open())
        except Exception as error:  # noqa: BLE001 - a thread's end would otherwise go unnoticed
            self.get_logger().error(explain(error))
            self._finish(1)
        else:
            self._finish(0)

    def _finish(self, exit_code: int) -> None:
        if not self._stopping.is_set():
            self._await_delivery()
            self.get_logger().info(f"finished after {self._published} frames")
            self.exit_code = exit_code

    def _await_delivery(self) -> None:
        """Wait until subscribers have acknowledged every frame; unless lossless, not for long."""
        lossless = self.settings[SourceSettings].lossless
        limit = time.monotonic() + (math.inf if lossless else _DELIVERY_SECONDS)
        # Polled, because rclpy would hold the GIL for the whole wait.
        while not self._image.wait_for_all_acked(Duration()) and time.monotonic() < limit:
            if self._stopping.wait(0.005):
                break
        self._unconfirmed_bytes = 0

    def _await_subscribers(self) -> None:
        def missing() -> int:
            wanted = self.settings[SourceSettings].wait_for_subscribers
            return int(wanted - self._image.get_subscription_count())

        if missing() > 0:
            self.get_logger().info(f"waiting for subscribers to {self._image.topic_name}")
        while missing() > 0 and not self._stopping.wait(0.02):
            pass
        self._stopping.wait(_MATCHING_SECONDS)

    def _play(self, source: FrameSource) -> None:
        period, rectified = 1 / source.rate, CameraSettings().is_rectified(source.topic)
        origin: float | None = None
        with source:
            for frame in source:
                image, camera_info = self._messages(frame, rectified=rectified)
                now = time.monotonic()
                origin = now - frame.time if origin is None else origin
                lateness = 0.0 if source.live else now - origin - frame.time
                if lateness > period:
                    origin += lateness  # catching up would send a burst
                    self.notices.warn(
                        f"{lateness * 1e3:.0f} ms behind at {source.rate:.1f} frames a second"
                    )
                if self._stopping.wait(max(-lateness, 0)):
                    return
                self._publish(frame, image, camera_info)
        self._stopping.wait(period)

    def _messages(self, frame: Frame, *, rectified: bool) -> tuple[Any, Any]:
        if given := self._calibration:
            given.check_size(frame.image.shape[1], frame.image.shape[0])
        header = Header(
            frame_id=self.settings[SourceSettings].frame_id or frame.frame_id or "camera"
        )
        camera = given or frame.calibration
        if camera and rectified:  # the name `image` no longer tells readers so
            try:
                camera = camera.rectified()
            except SettingError as error:
                camera = None
                self.notices.warn(f"no calibration is published: {error}")
        return image_message(frame.image, header), camera_info_message(camera, frame.image, header)

    def _publish(self, frame: Frame, image: Any, camera_info: Any) -> None:
        stamp = frame.stamp_ns if self.settings[SourceSettings].keep_stamps else None
        now = self.get_clock().now().nanoseconds
        image.header.stamp = camera_info.header.stamp = stamp_message(
            now if stamp is None else stamp
        )
        self._camera_info.publish(camera_info)
        self._image.publish(image)
        self._published += 1
        self._unconfirmed_bytes += max(frame.image.nbytes, _LEAST_FRAME_BYTES)
        if self.settings[SourceSettings].lossless and self._unconfirmed_bytes > _BACKLOG_BYTES:
            self._await_delivery()
