"""The parameters of every node, free of ROS so that configs can be checked anywhere."""

from collections.abc import Iterable
from dataclasses import dataclass

from tiercel.box import Box, boxes_in_setting
from tiercel.detection.settings import DetectorSettings
from tiercel.errors import SettingError
from tiercel.foreground.settings import SegmenterSettings
from tiercel.initialization.settings import InitializerSettings
from tiercel.pipeline.cameras.settings import SchedulerSettings, channel_declarations, names_in
from tiercel.pipeline.tracker_choice import TrackerChoice
from tiercel.realtime.process import parse_cores
from tiercel.settings import Declaration, Settings, check_ros_name, setting
from tiercel.tracking.settings import KcfSettings, SiamRpnSettings


def _check_ros_names(settings: Settings, *names: str) -> None:
    for name in names:
        check_ros_name(name, getattr(settings, name))


@dataclass(frozen=True)
class ProcessSettings(Settings):
    """Every node has these."""

    autostart: bool = setting(True, "Configure and activate at start-up.", live=False)
    threads: int = setting(
        0, "Threads for heavy steps; 0 is one a core, up to 4.", within=(0, 256), live=False
    )
    fifo_priority: int = setting(
        0, "SCHED_FIFO priority; 0 keeps normal scheduling.", within=(0, 99), live=False
    )
    cpu_cores: str = setting("", "Cores to pin the process to, such as 2,3.", live=False)
    lock_memory: bool = setting(False, "Keep the process's memory out of swap.", live=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_cores(self.cpu_cores)


@dataclass(frozen=True)
class IntakeSettings(Settings):
    """Every node that works on frames has these."""

    image_topic: str = setting("image", "The input topic; remapping works too.", live=False)
    image_transport: str = setting(
        "raw",
        "compressed appends /compressed to the input topic.",
        choices=("raw", "compressed"),
        live=False,
    )
    lossless: bool = setting(
        False, "Process every frame, however late. For bag tests, not cameras.", live=False
    )
    deadline_ms: float = setting(
        0.0,
        "Time allowed from a frame's arrival to its results; 0 is the measured frame period.",
        within=(0, 60_000),
    )
    warm_up_width: int = setting(
        1920, "Width of the frame that memory is made ready for.", within=(1, 8192), live=False
    )
    warm_up_height: int = setting(1080, "Its height.", within=(1, 8192), live=False)
    silence_timeout: float = setting(
        2.0, "Seconds without a frame before the likely cause is reported.", within=(0.1, 3600)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_ros_names(self, "image_topic")


@dataclass(frozen=True)
class CameraSettings(Settings):
    """Where a node finds its frames' calibration."""

    calibration: str = setting(
        "", "A calibration file, to use in place of `camera_info`.", live=False
    )
    image_kind: str = setting(
        "auto",
        "Rectified images use P and no distortion; auto is rectified on a topic named image_rect.",
        choices=("auto", "raw", "rectified"),
        live=False,
    )

    def is_rectified(self, topic: str) -> bool:
        named_so = any(part.startswith("image_rect") for part in topic.split("/"))
        return named_so if self.image_kind == "auto" else self.image_kind == "rectified"


@dataclass(frozen=True)
class MapSettings(Settings):
    """What the `initializer` node does with a map."""

    continuous: bool = setting(
        False, "Make one map after another, instead of resting at the first."
    )
    first_view_frame: str = setting(
        "", "The TF frame of the first view; empty is the camera's frame and `_first_view`."
    )


@dataclass(frozen=True)
class SourceSettings(Settings):
    """What the `source` node plays."""

    input: str = setting("", "A video, image folder, camera number, RTSP URL or bag.", live=False)
    bag_topic: str = setting("", "The image topic, if the bag has several.", live=False)
    rate: float = setting(
        0.0, "Frames a second for files; 0 is the input's own.", within=(0, 10_000), live=False
    )
    loop: bool = setting(False, "Start again at the end, instead of exiting.")
    lossless: bool = setting(
        False, "Wait for slow reliable subscribers, instead of leaving them behind.", live=False
    )
    keep_stamps: bool = setting(False, "Keep a bag's stamps, instead of stamping frames as sent.")
    frame_id: str = setting("", "The headers' frame; empty is the bag's, or else `camera`.")
    calibration: str = setting("", "A calibration file for `camera_info`.", live=False)
    wait_for_subscribers: int = setting(
        1, "Subscribers to wait for before a file starts to play.", within=(0, 100)
    )


@dataclass(frozen=True)
class TargetSettings(Settings):
    """How the `tracker` node's targets start and end."""

    targets_topic: str = setting(
        "targets", "Boxes on this topic start tracks, unless they are tracked already.", live=False
    )
    initial_boxes: str = setting("", "Targets in the first frame: x,y,w,h; x,y,w,h", live=False)
    max_targets: int = setting(32, "No track starts beyond this many.", within=(1, 256))
    lost_timeout: float = setting(
        3.0, "Seconds for which a lost target is searched before it ends.", within=(0, 86_400)
    )
    max_unconfirmed: int = setting(
        90,
        "A track from the topic ends after this many messages in a row that have boxes, but none "
        "on it; 0 is never.",
        within=(0, 1_000_000),
    )
    history_frames: int = setting(
        30, "Frames kept for boxes with an earlier stamp, up to 256 MB.", within=(1, 300)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_ros_names(self, "targets_topic")
        if len(self.boxes()) > self.max_targets:
            raise SettingError(
                f"initial_boxes has more than max_targets ({self.max_targets}) boxes"
            )

    def boxes(self) -> list[Box]:
        return boxes_in_setting("initial_boxes", self.initial_boxes)


@dataclass(frozen=True)
class OverlaySettings(Settings):
    """What the `overlay` node draws."""

    foreground_node: str = setting("foreground", "The node whose masks are drawn.", live=False)
    tracker_node: str = setting("tracker", "The node whose tracks are drawn.", live=False)
    wait_ms: float = setting(100.0, "Longest wait for a frame's results.", within=(0, 5000))
    trail_frames: int = setting(45, "Length of each track's trail.", within=(0, 1000))
    longest_side: int = setting(1280, "Larger frames are reduced to this.", within=(16, 8192))

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_ros_names(self, "foreground_node", "tracker_node")


@dataclass(frozen=True)
class SiteSettings(Settings):
    """Where the `scheduler` node's cameras and detectors are."""

    image_topics: str = setting(
        "", "A channel for each of these topics, named after the topic's namespace.", live=False
    )
    detector_nodes: str = setting(
        "", "`detector` nodes that share the work; empty is a detector in this process.", live=False
    )
    also_local: bool = setting(False, "Detect in this process too, beside those nodes.", live=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("image_topics", "detector_nodes"):
            for each in names_in(getattr(self, name)):
                check_ros_name(f"each of {name}", each)


@dataclass(frozen=True)
class RequestSettings(Settings):
    """How the `detector` node times its answers."""

    deadline_ms: float = setting(0.0, "Time allowed for an answer; 0 is any.", within=(0, 60_000))


NODE_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "detector": (DetectorSettings, RequestSettings, ProcessSettings),
    "foreground": (SegmenterSettings, IntakeSettings, ProcessSettings),
    "initializer": (
        InitializerSettings,
        MapSettings,
        CameraSettings,
        IntakeSettings,
        ProcessSettings,
    ),
    "overlay": (OverlaySettings, IntakeSettings, ProcessSettings),
    "scheduler": (SchedulerSettings, SiteSettings, DetectorSettings, ProcessSettings),
    "source": (SourceSettings, ProcessSettings),
    "tracker": (
        TrackerChoice,
        KcfSettings,
        SiamRpnSettings,
        TargetSettings,
        CameraSettings,
        IntakeSettings,
        ProcessSettings,
    ),
}

# ROS 2 itself declares parameters with these names, or under them.
ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def declarations_of(kind: str, given: Iterable[str] = ()) -> dict[str, Declaration]:
    """A scheduler also has parameters for each channel among the `given` names."""
    groups = NODE_SETTINGS[kind]
    fixed = {name: each for group in groups for name, each in group.declarations().items()}
    return fixed | (channel_declarations(given) if kind == "scheduler" else {})


def belongs_to_ros(name: str) -> bool:
    return name.split(".")[0] in ROS_PARAMETERS
