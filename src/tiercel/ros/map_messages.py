"""Convert maps and attempts into ROS messages."""

from typing import Any

from geometry_msgs.msg import PoseStamped, TransformStamped
from sensor_msgs.msg import PointCloud2, PointField
from tf2_msgs.msg import TFMessage
from tiercel_perception.msg import InitializerStatus

from tiercel.initialization.attempt import Map
from tiercel.pipeline.first_map import (
    SCALE_NOTE,
    Pose,
    StampedAttempt,
    camera_in_first_view,
    first_view_in_camera,
)
from tiercel.ros.messages import stamp_message

_FIELDS = [
    PointField(name=name, offset=4 * at, datatype=PointField.FLOAT32, count=1)
    for at, name in enumerate("xyz")
]


def status_message(result: StampedAttempt, header: Any) -> Any:
    attempt = result.attempt
    return InitializerStatus(
        header=header,
        first_view_stamp=stamp_message(result.first_view_stamp),
        initialized=attempt.map is not None,
        reason=attempt.reason.value,
        explanation=attempt.explanation + (f"; {SCALE_NOTE}" if attempt.map else ""),
        features=int(attempt.features),
        matches=int(attempt.matches),
        inliers=int(attempt.inliers),
        points=len(attempt.map.points) if attempt.map else 0,
        parallax=float(attempt.parallax),
    )


def pose_message(found: Map, first_view: Any) -> Any:
    message = PoseStamped(header=first_view)
    _fill(message.pose.position, message.pose.orientation, camera_in_first_view(found))
    return message


def transform_message(found: Map, camera: Any, first_view_frame: str) -> Any:
    """The first view is the child: the camera's frame already has a parent on a robot."""
    stamped = TransformStamped(header=camera, child_frame_id=first_view_frame)
    _fill(stamped.transform.translation, stamped.transform.rotation, first_view_in_camera(found))
    return TFMessage(transforms=[stamped])


def cloud_message(found: Map, first_view: Any) -> Any:
    count, step = len(found.points), 4 * len(_FIELDS)
    message = PointCloud2(header=first_view, height=1, width=count, fields=_FIELDS, is_dense=True)
    message.point_step, message.row_step = step, step * count
    message.data.frombytes(found.points.astype("<f4").tobytes())
    return message


def _fill(position: Any, rotation: Any, pose: Pose) -> None:
    position.x, position.y, position.z = pose.position
    rotation.x, rotation.y, rotation.z, rotation.w = pose.quaternion
