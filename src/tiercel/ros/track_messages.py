"""Convert between tracks and their ROS messages."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion
from tiercel_perception.msg import Track, TrackArray
from vision_msgs.msg import Detection2DArray

from tiercel.frames.calibration import Camera
from tiercel.pipeline.target import TargetReport
from tiercel.pipeline.targets import LabelledBox
from tiercel.ros.messages import boxes_of, detection_message, hypothesis_message
from tiercel.tracking.track import TrackState

STATE_NAMES = {getattr(Track, state.name): state.value for state in TrackState}


def labelled_boxes(message: Any) -> list[LabelledBox]:
    """Each detection under its likeliest class."""
    hypotheses = ([result.hypothesis for result in each.results] for each in message.detections)
    labels = (max(all_, key=lambda one: one.score).class_id if all_ else "" for all_ in hypotheses)
    return [LabelledBox(*pair) for pair in zip(boxes_of(message), labels, strict=True)]


def boxes_message(reports: Sequence[TargetReport], header: Any) -> Any:
    """Only the targets in sight, because a detection has no way to say otherwise."""
    detections = [
        detection_message(
            track.box, hypothesis_message(label, track.confidence), header, str(identity)
        )
        for identity, label, track, _ in reports
        if track.state is TrackState.TRACKING
    ]
    return Detection2DArray(header=header, detections=detections)


def tracks_message(
    reports: Sequence[TargetReport], rays: Sequence[Sequence[float]] | None, header: Any
) -> Any:
    message = TrackArray(header=header)
    for at, (identity, label, track, velocity) in enumerate(reports):
        entry = Track(id=identity, label=label, state=getattr(Track, track.state.name))
        entry.confidence = float(track.confidence)
        entry.x, entry.y, entry.width, entry.height = map(float, track.box)
        entry.velocity_x, entry.velocity_y = map(float, velocity)
        if rays:
            entry.bearing.x, entry.bearing.y, entry.bearing.z = rays[at]
        message.tracks.append(entry)
    return message


def poses_message(tracks: Any) -> Any:
    """One for each target in sight: 1 m along its bearing, with the x axis pointing on."""
    poses = [pose_along(each.bearing) for each in tracks.tracks if each.state == Track.TRACKING]
    return PoseArray(header=tracks.header, poses=poses)


def pose_along(ray: Any) -> Any:
    # The shortest rotation from the x axis. A camera never looks along -x, where it is undefined.
    norm = math.sqrt(2 * (1 + ray.x)) or 1.0
    turn = Quaternion(x=0.0, y=-ray.z / norm, z=ray.y / norm, w=(1 + ray.x) / norm)
    return Pose(position=Point(x=ray.x, y=ray.y, z=ray.z), orientation=turn)


def bearings_of(reports: Sequence[TargetReport], camera: Camera) -> list[list[float]]:
    """Rays through the boxes' centres."""
    # A box counts from a pixel's corner, and a calibration from its centre.
    pixels = np.array([each.track.box.center for each in reports]) - 0.5
    return [ray.tolist() for ray in camera.bearings(pixels)]
