"""The `overlay` node: the other nodes' results drawn on the image, and as markers for RViz."""

from collections import deque
from typing import Any

from sensor_msgs.msg import Image as ImageMessage
from tiercel_perception.msg import ForegroundStatus, Timing, Track, TrackArray
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import Marker, MarkerArray

from tiercel.box import Box
from tiercel.foreground.scene_state import SceneState
from tiercel.frames.drawing import Mark, annotate, colour_of
from tiercel.image import Image
from tiercel.pipeline.node_settings import OverlaySettings
from tiercel.realtime.clock import StageClock
from tiercel.realtime.results import RecentResults
from tiercel.ros.frame_node import FrameNode
from tiercel.ros.image_input import image_topic
from tiercel.ros.messages import boxes_of, decode_image, image_message, stamp_ns
from tiercel.ros.qos import input_qos
from tiercel.ros.track_messages import STATE_NAMES, pose_along

_SCENES = {getattr(ForegroundStatus, state.name): state for state in SceneState}
_MAX_LABEL = 40
_MARKER_SECONDS = 1


class OverlayNode(FrameNode):
    """Subscribes only while someone watches, so that other nodes build no images for it."""

    kind = "overlay"
    executor_name = "cpu"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._watched = False

    def set_up(self, sample: Image) -> None:
        annotate(sample, "warming up", mask=sample[..., 0])
        self._image = self.create_result(ImageMessage, "~/image")
        self._markers = self.create_result(MarkerArray, "~/markers")
        settings = self.settings[OverlaySettings]
        foreground, tracker = settings.foreground_node, settings.tracker_node
        self._topics = {
            "mask": (ImageMessage, f"{foreground}/mask"),
            "boxes": (Detection2DArray, f"{foreground}/boxes"),
            "status": (ForegroundStatus, f"{foreground}/status"),
            "foreground": (Timing, f"{foreground}/timing"),
            "tracks": (TrackArray, f"{tracker}/tracks"),
            "tracker": (Timing, f"{tracker}/timing"),
        }
        for topic in (image_topic(self), *(topic for _, topic in self._topics.values())):
            self.qos_options(self.resolve_topic_name(topic), "subscription")  # known while idle

    def start(self) -> None:
        self.get_logger().info(f"active, drawing while {self._image.topic_name} is watched")

    def stop(self) -> None:
        self._watched = False
        super().stop()

    def poll(self) -> None:
        watched = any(each.get_subscription_count() for each in (self._image, self._markers))
        if watched and not self._watched:
            self._results = RecentResults[Any]()
            for name, (message_type, topic) in self._topics.items():
                self.create_input(
                    message_type, topic, self._receiver(name), input_qos(reliable=True)
                )
            super().start()
        elif self._watched and not watched:
            self.stop()
        self._watched = watched
        if watched:
            super().poll()

    def figures(self) -> dict[str, object]:
        return {"watched": self._watched, **(super().figures() if self._watched else {})}

    def forget(self) -> None:
        self._trails: dict[int, deque[tuple[float, float]]] = {}

    def apply_changes(self, changes: dict[str, Any]) -> None:
        """Each frame reads the settings anew."""

    def process(self, frame: Image, header: Any, clock: StageClock) -> None:
        settings = self.settings[OverlaySettings]
        results = self._results.await_stamp(stamp_ns(header), settings.wait_ms / 1e3)
        clock.lap("wait")
        tracks = results["tracks"].tracks if "tracks" in results else []
        marks = self._marks(tracks, settings.trail_frames)
        if self._markers.get_subscription_count():
            self._markers.publish(_markers_message(tracks, header))
        if self._image.get_subscription_count():
            picture = annotate(
                frame,
                _caption(results),
                mask=decode_image(results["mask"]) if "mask" in results else None,
                boxes=boxes_of(results["boxes"]) if "boxes" in results else (),
                marks=marks,
                longest_side=settings.longest_side,
            )
            clock.lap("draw")
            self._image.publish(image_message(picture, header))

    def _receiver(self, name: str) -> Any:
        return lambda message: self._results.add(name, stamp_ns(message.header), message)

    def _marks(self, tracks: list[Any], trail_length: int) -> list[Mark]:
        self._trails = {
            each.id: deque(self._trails.get(each.id, ()), trail_length) for each in tracks
        }
        marks = []
        for each in tracks:
            box, in_sight = (
                Box(each.x, each.y, each.width, each.height),
                each.state == Track.TRACKING,
            )
            if in_sight:
                self._trails[each.id].append(box.center)
            marks.append(Mark(each.id, box, _name(each), in_sight, self._trails[each.id]))
        return marks


def _name(track: Any) -> str:
    label = "" if track.label == "foreground" else track.label[:_MAX_LABEL]
    state = "" if track.state == Track.TRACKING else STATE_NAMES.get(track.state, "")
    return " ".join(filter(None, (f"#{track.id}", label, state)))


def _caption(results: dict[str, Any]) -> str:
    parts = [
        f"{node} {results[node].total_ms:.1f} ms{' LATE' * results[node].missed}"
        for node in ("foreground", "tracker")
        if node in results
    ]
    scene = _SCENES.get(results["status"].state) if "status" in results else None
    if scene and scene is not SceneState.STABLE:
        parts.append(scene.name.lower().replace("_", " "))
    return "   ".join(parts) or "no results for this frame"


def _markers_message(tracks: list[Any], header: Any) -> Any:
    """An arrow along each bearing, with the track's name at its tip."""
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for track in tracks:
        if track.state != Track.TRACKING or not track.bearing.z:
            continue
        pose = pose_along(track.bearing)
        arrow = Marker(ns="bearings", type=Marker.ARROW)
        arrow.pose.orientation = pose.orientation
        arrow.scale.x, arrow.scale.y, arrow.scale.z = 1.0, 0.01, 0.01
        text = Marker(ns="names", type=Marker.TEXT_VIEW_FACING, pose=pose, text=_name(track))
        text.scale.z = 0.05
        for marker in (arrow, text):
            marker.header, marker.id, marker.lifetime.sec = header, track.id, _MARKER_SECONDS
            blue, green, red = (value / 255 for value in colour_of(track.id))
            marker.color.r, marker.color.g, marker.color.b, marker.color.a = red, green, blue, 1.0
            markers.append(marker)
    return MarkerArray(markers=markers)
