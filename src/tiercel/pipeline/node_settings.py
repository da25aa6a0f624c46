"""The parameters of every node, free of ROS so that configs can be checked anywhere."""

from dataclasses import dataclass

from tiercel.foreground.settings import SegmenterSettings
from tiercel.realtime.process import parse_cores
from tiercel.settings import Declaration, Settings, setting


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


@dataclass(frozen=True)
class SourceSettings(Settings):
    """What the `source` node plays."""

    input: str = setting("", "A video, image folder, camera number, RTSP URL or bag.", live=False)
    bag_topic: str = setting("", "The image topic, if the bag has several.", live=False)
    rate: float = setting(
        0.0, "Frames a second for files; 0 is the input's own.", within=(0, 10_000), live=False
    )
    loop: bool = setting(False, "Start again at the end, instead of exiting.")
    keep_stamps: bool = setting(False, "Keep a bag's stamps, instead of stamping frames as sent.")
    frame_id: str = setting("", "The headers' frame; empty is the bag's, or else `camera`.")
    calibration: str = setting("", "A ROS calibration YAML for `camera_info`.", live=False)
    wait_for_subscribers: int = setting(
        1, "Subscribers to wait for before a file starts to play.", within=(0, 100)
    )


NODE_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "foreground": (SegmenterSettings, IntakeSettings, ProcessSettings),
    "source": (SourceSettings, ProcessSettings),
}

# ROS 2 itself declares parameters with these names, or under them.
ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def declarations_of(kind: str) -> dict[str, Declaration]:
    groups = NODE_SETTINGS[kind]
    return {name: each for group in groups for name, each in group.declarations().items()}


def belongs_to_ros(name: str) -> bool:
    return name.split(".")[0] in ROS_PARAMETERS
