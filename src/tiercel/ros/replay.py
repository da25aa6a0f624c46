"""Pass every frame of a recording through the nodes, repeatably, and record what they answer."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rclpy.serialization import serialize_message
from std_msgs.msg import Header
from tiercel_perception.msg import Timing, Track, TrackArray

from tiercel.box import Box
from tiercel.errors import SettingError
from tiercel.evaluation.comparison import Comparison
from tiercel.evaluation.samples import LONGEST_SIDE, Sampler
from tiercel.evaluation.timings import Timings
from tiercel.frames.calibration import Camera
from tiercel.frames.drawing import Mark, annotate
from tiercel.frames.sources import Frame, FrameSource
from tiercel.image import Image
from tiercel.pipeline.graph import GraphNode, read_graph
from tiercel.pipeline.node_settings import CameraSettings, declarations_of
from tiercel.pipeline.result_bag import ResultBag
from tiercel.ros.definitions import installed_types, type_name
from tiercel.ros.direct_wiring import DirectWiring, running
from tiercel.ros.messages import camera_info_message, decode_image, image_message, stamp_message
from tiercel.ros.stock_graph import stock_graph
from tiercel.ros.timing import stages_of

_ORDER = ("foreground", "tracker", "initializer")  # each before those that may use its results
_STOOD_IN_FOR = ("source", "overlay")  # by the bag and the report
_PICTURES = ("~/background", "~/matches")  # only for people to look at, and large
# A replay takes all the time that it can get, and must not outrank a robot's own nodes.
_LEFT_OUT = ("autostart", "fifo_priority", "lock_memory", "cpu_cores", "qos_overrides")
_LAST_STAMP = 2**31 * 10**9 - 1


class Replay:
    """What has been recorded and timed stays valid if `run` raises."""

    def __init__(
        self, source: FrameSource, first: Frame, config: Path | None, camera: Camera | None
    ) -> None:
        """`camera` outranks the frames' own calibration, and the configuration's."""
        if camera:
            camera.check_size(first.image.shape[1], first.image.shape[0])
        calibration = camera or first.calibration
        calibrated = bool(calibration and calibration.focal)
        nodes = read_graph(config) if config else stock_graph(calibrated=calibrated)
        if camera:
            nodes = [_without(each, ("calibration",)) for each in nodes]
        calibrated |= any(each.parameters.get("calibration") for each in nodes)
        self._source, self._camera = source, camera
        self._nodes = _replayed(nodes, source.topic, first.image)
        unwanted = _PICTURES if calibrated else (*_PICTURES, "~/poses")
        self._wiring = DirectWiring(source.topic, 1e3 / source.rate, unwanted)
        self.timings = {each.full_name: Timings() for each in self._nodes}
        self.sampler = Sampler()
        self.sent = self._readable = 0
        self._recorded_ns = self._stamp_offset = 0

    @contextlib.contextmanager
    def recording(self, folder: Path, comparison: Comparison | None) -> Iterator[None]:
        """Start the nodes, and a bag in the new `folder`."""
        with running(self._nodes, self._wiring):
            self._topics = {topic: type_name(kind) for topic, kind in self._wiring.topics.items()}
            self._types, self._comparison = installed_types(self._topics.values()), comparison
            if comparison:
                fields = (name for _, own in self._types.fielddefs.values() for name, _ in own)
                comparison.begin(self._topics, fields)
            self._bag = ResultBag(folder, self._topics, self._types)
            yield

    def run(self, frames: Iterable[Frame]) -> None:
        """Closes the bag, whatever happens."""
        with contextlib.closing(self._bag):
            for frame in frames:
                self._play(frame, self._camera or frame.calibration)

    def count_fates(self, *, to_the_end: bool) -> None:
        """Also of the frames after the last one that was answered."""
        if to_the_end:
            self.sent = self._readable + self._source.skipped
        for timings in self.timings.values():
            timings.unanswered = self._unanswered(self._readable - timings.answered)

    def _unanswered(self, rejected: int) -> dict[str, int]:
        return {"unreadable": self.sent - self._readable, "rejected": rejected}

    def _play(self, frame: Frame, camera: Camera | None) -> None:
        header = self._header(frame)
        info = camera_info_message(camera, frame.image, header) if camera else None
        published = self._wiring.play(image_message(frame.image, header), info)
        self.sent, self._readable = frame.index + 1, self._readable + 1
        name = f"frame {frame.index} (at {frame.time:.3f} s)"
        for topic, message in published:
            if isinstance(message, Timing) and topic.endswith("/timing"):
                timings = self.timings[topic.removesuffix("/timing").lstrip("/")]
                timings.executor, unanswered = message.executor, self._unanswered(message.rejected)
                timings.add(frame.time, stages_of(message), message.deadline_ms, unanswered)
        if self.sampler.due():
            self.sampler.add(name, _drawn(frame.image, published))
        # Serialised anew for the bag, because the middleware leaves stray bytes in its padding.
        results = [
            (topic, self._types.deserialize_cdr(serialize_message(message), self._topics[topic]))
            for topic, message in published
        ]
        for topic, message in results:
            self._bag.write(topic, self._recorded_ns, message)
        if self._comparison:
            self._comparison.check(name, self._recorded_ns, results)

    def _header(self, frame: Frame) -> Any:
        """Without a stamp the tracker would read a clock, so one follows from the recording."""
        recorded_ns = frame.recorded_ns or round(frame.time * 1e9)
        self._recorded_ns = max(recorded_ns, self._recorded_ns + 1)  # it identifies the frame
        if frame.stamp_ns:
            self._stamp_offset = frame.stamp_ns - self._recorded_ns
        stamp = min(self._recorded_ns + self._stamp_offset, _LAST_STAMP) or 1
        return Header(stamp=stamp_message(stamp), frame_id=frame.frame_id)


def _replayed(nodes: Sequence[GraphNode], topic: str, image: Image) -> list[GraphNode]:
    chosen = [each for each in nodes if each.kind not in _STOOD_IN_FOR]
    if not chosen or any(each.kind not in _ORDER for each in chosen):
        raise SettingError(
            f"a replay runs one or more of {', '.join(_ORDER)}, and no scheduler or detector: "
            "which frames those serve depends on the clock"
        )
    fitted = {"warm_up_width": image.shape[1], "warm_up_height": image.shape[0]}
    replayed = []
    for node in sorted(chosen, key=lambda each: _ORDER.index(each.kind)):
        given = _without(node, _LEFT_OUT).parameters
        if "image_kind" in declarations_of(node.kind):
            rectified = CameraSettings.pick(given).is_rectified(topic)
            given["image_kind"] = "rectified" if rectified else "raw"
        # Simulated time stays at 0, so a frame's age is unknown rather than years.
        replayed.append(replace(node, parameters=given | fitted | {"use_sim_time": True}))
    return replayed


def _without(node: GraphNode, prefixes: tuple[str, ...]) -> GraphNode:
    kept = {name: value for name, value in node.parameters.items() if not name.startswith(prefixes)}
    return replace(node, parameters=kept)


def _drawn(image: Image, published: Sequence[tuple[str, Any]]) -> Image:
    masks = (decode_image(message) for topic, message in published if topic.endswith("/mask"))
    marks = [
        Mark(each.id, Box(each.x, each.y, each.width, each.height), f"#{each.id}", True)
        for _, message in published
        if isinstance(message, TrackArray)
        for each in message.tracks
        if each.state == Track.TRACKING
    ]
    return annotate(image, "", mask=next(masks, None), marks=marks, longest_side=LONGEST_SIDE)
