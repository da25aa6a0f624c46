"""Every node's topics and services, for the reference page. A test compares them with the nodes."""

from typing import NamedTuple

IN, OUT, LATCHED, SERVICE = "in", "out", "out, latched", "service"


class Port(NamedTuple):
    """A topic or a service. A type with no package is one of `tiercel_perception`."""

    name: str
    role: str
    type: str
    content: str


_IMAGE, _BOXES = "sensor_msgs/Image", "vision_msgs/Detection2DArray"
_FRAMES = Port("image", IN, _IMAGE, "Or `CompressedImage`: the type follows the publisher")
_CAMERA = Port("camera_info", IN, "sensor_msgs/CameraInfo", "Unless `calibration` names a file")

SHARED_PORTS = (
    Port("~/timing", OUT, "Timing", "For each frame: executor, wait, stages, deadline, counts"),
    Port("~/deadline_miss", OUT, "Timing", "The same message, for late frames only"),
    Port(
        "/diagnostics",
        OUT,
        "diagnostic_msgs/DiagnosticArray",
        "Once a second: problems, rate, counts, and each stage's statistics over 1,000 frames",
    ),
)

NODE_PORTS = {
    "foreground": (
        _FRAMES,
        Port("~/mask", OUT, _IMAGE, "mono8, 255 on objects"),
        Port("~/boxes", OUT, _BOXES, "Largest first; class `foreground`, score 1, no id"),
        Port("~/status", OUT, "ForegroundStatus", "The scene's state, with the reason"),
        Port("~/background", OUT, _IMAGE, "The scene without its objects"),
    ),
    "tracker": (
        _FRAMES,
        Port("targets", IN, _BOXES, "Boxes that start tracks; the first 256 of a message are read"),
        _CAMERA,
        Port("~/boxes", OUT, _BOXES, "The targets in sight, with id, label and confidence"),
        Port(
            "~/tracks",
            OUT,
            "TrackArray",
            "Every target: state, confidence, box, velocity in pixels a second, bearing",
        ),
        Port(
            "~/poses",
            OUT,
            "geometry_msgs/PoseArray",
            "In the order of `~/boxes`: 1 m along each bearing, with the x axis pointing on. It "
            "needs a calibration, and says nothing of range",
        ),
        Port("~/start", SERVICE, "StartTrack", "Answers with the id, or the reason for refusing"),
        Port("~/stop", SERVICE, "StopTrack", "One id, or `all`"),
    ),
    "initializer": (
        _FRAMES,
        _CAMERA,
        Port("~/pose", LATCHED, "geometry_msgs/PoseStamped", "The camera, from the first view"),
        Port("~/points", LATCHED, "sensor_msgs/PointCloud2", "In the first view's frame"),
        Port(
            "/tf",
            LATCHED,
            "tf2_msgs/TFMessage",
            "The first view's frame as a child of the camera's, at the map's stamp",
        ),
        Port(
            "~/status",
            LATCHED,
            "InitializerStatus",
            "Each attempt's reason, figures and advice; `uncalibrated` if the calibration is "
            "missing or refused",
        ),
        Port("~/matches", LATCHED, _IMAGE, "The frame with its matches, green if they fit"),
        Port("~/reset", SERVICE, "std_srvs/Trigger", "Start again"),
    ),
    "scheduler": (
        Port(
            "~/CHANNEL/boxes",
            OUT,
            _BOXES,
            "In the source's pixels. The header is a topic's own; otherwise the time of capture "
            "and a bag's `frame_id` or the channel's name",
        ),
        Port("~/CHANNEL/image", OUT, _IMAGE, "The served frames, while someone subscribes"),
        Port(
            "~/channels",
            OUT,
            "ChannelStatusArray",
            "Once a second: capacity and demand, and each channel's rate, wait, misses and problem",
        ),
        Port("~/add", SERVICE, "AddChannel", "Answers with the reason for refusing"),
        Port("~/remove", SERVICE, "RemoveChannel", "Likewise"),
    ),
    "detector": (Port("~/detect", SERVICE, "Detect", "One image, raw or compressed"),),
    "overlay": (
        _FRAMES,
        Port(
            "~/image",
            OUT,
            _IMAGE,
            "Masks, blobs, tracks with ids and trails, and latencies, read from the results of "
            "`foreground_node` and `tracker_node`",
        ),
        Port("~/markers", OUT, "visualization_msgs/MarkerArray", "Each bearing's arrow and name"),
    ),
    "source": (
        Port("image", OUT, _IMAGE, "bgr8 or mono8"),
        Port("camera_info", OUT, "sensor_msgs/CameraInfo", "K is zero if there is no calibration"),
    ),
}
