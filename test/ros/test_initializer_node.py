import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from tiercel_perception.msg import InitializerStatus, Timing

from tiercel.evaluation.scene import RenderedScene
from tiercel.frames.calibration import Camera
from tiercel.ros.messages import camera_info_message, decode_image, stamp_ns, time_ns
from tiercel.ros.qos import latched_qos

SCENE = RenderedScene()
CAMERA = Camera.pinhole(640, 480, SCENE.camera_matrix[0, 0])


def start(rig, **parameters):
    rig.start("initializer", **parameters)
    rig.listen(InitializerStatus, "initializer/status")
    rig.listen(Timing, "initializer/timing")
    rig.awaited = ["status", "timing"]
    rig.until_active("initializer")
    return rig.camera()


def play_to_a_map(rig, camera, first):
    """The status, and the truth of its two views."""
    views = {}
    for index in range(first, len(SCENE), 3):
        view = SCENE.render(index)
        views[stamp_ns(rig.ask(camera, view.image).header)] = view
        if (status := rig.heard["status"][-1]).initialized:
            return status, views.get(time_ns(status.first_view_stamp)), view
    pytest.fail(status.explanation)


def latched(rig, message_type, topic):
    messages = []
    rig.node.create_subscription(message_type, topic, messages.append, latched_qos())
    rig.until(lambda: messages)
    return messages[-1]


def rigid(vector, turn):
    axis = np.array([turn.x, turn.y, turn.z])
    angle = 2 * np.arctan2(np.linalg.norm(axis), turn.w)
    assert np.linalg.norm([*axis, turn.w]) == pytest.approx(1)
    return cv2.Rodrigues(axis / np.linalg.norm(axis) * angle)[0], np.array(
        [vector.x, vector.y, vector.z]
    )


def test_a_late_subscriber_gets_the_true_pose_the_points_and_a_child_transform(rig):
    camera = start(rig)
    blank = np.zeros((480, 640), np.uint8)
    infos = rig.camera(latched_qos(), CameraInfo, "camera_info")

    def refused(cause):
        rig.ask(camera, blank)
        return cause in rig.heard["status"][-1].explanation

    assert refused("nothing has arrived on")
    for info, cause in (
        (CameraInfo(width=640, height=480), "uncalibrated"),
        (CameraInfo(width=640, height=480, k=CAMERA.k, distortion_model="omni"), "'omni'"),
        (CameraInfo(width=320, height=240, k=CAMERA.k), "for 320x240 images"),
        (camera_info_message(CAMERA, blank, rig.header()), "features"),
    ):
        infos.publish(info)
        rig.until(lambda cause=cause: refused(cause))
    assert {each.reason for each in rig.heard["status"]} == {"uncalibrated", "few_features"}

    status, first, second = play_to_a_map(rig, camera, 220)
    assert "arbitrary" in status.explanation
    pose = latched(rig, PoseStamped, "initializer/pose")
    assert (pose.header.stamp, pose.header.frame_id) == (status.header.stamp, "lens_first_view")
    rotation, position = rigid(pose.pose.position, pose.pose.orientation)
    travel = first.rotation.T @ (second.position - first.position)
    assert position / np.linalg.norm(position) == pytest.approx(
        travel / np.linalg.norm(travel), abs=0.1
    )
    assert rotation == pytest.approx(first.rotation.T @ second.rotation, abs=0.003)

    (transform,) = latched(rig, TFMessage, "/tf").transforms
    assert (transform.header, transform.child_frame_id) == (status.header, "lens_first_view")
    back, origin = rigid(transform.transform.translation, transform.transform.rotation)
    assert back @ rotation == pytest.approx(np.eye(3))
    assert back @ position + origin == pytest.approx(np.zeros(3))

    cloud = latched(rig, PointCloud2, "initializer/points")
    points = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, 3)
    assert (cloud.header, len(points)) == (pose.header, status.points)
    assert np.median(points[:, 2]) == pytest.approx(1, abs=0.01)
    assert decode_image(latched(rig, Image, "initializer/matches")).shape == (480, 640, 3)

    rig.awaited = ["timing"]
    rig.ask(camera, second.image)
    assert latched(rig, InitializerStatus, "initializer/status") == status
    assert rig.call(Trigger, "initializer/reset").success
    rig.awaited = ["status", "timing"]
    rig.ask(camera, second.image)
    assert rig.heard["status"][-1].reason == "first_frame"


def test_continuous_mode_chains_maps_from_a_calibration_file(rig, tmp_path):
    distorted = Camera(**vars(CAMERA) | {"d": (-0.4, 0.2, 0.0, 0.0, 0.0)})
    (tmp_path / "camera.yaml").write_text(distorted.as_yaml())
    settings = {"calibration": str(tmp_path / "camera.yaml"), "image_kind": "rectified"}
    camera = start(rig, continuous=True, first_view_frame="start", **settings)
    earlier, _, view = play_to_a_map(rig, camera, 210)
    reached = 210 + 3 * len(rig.heard["status"])
    later, _, last = play_to_a_map(rig, camera, reached)
    assert later.first_view_stamp == earlier.header.stamp
    pose = latched(rig, PoseStamped, "initializer/pose")
    assert (pose.header.stamp, pose.header.frame_id) == (later.header.stamp, "start")
    rotation, _ = rigid(pose.pose.position, pose.pose.orientation)
    assert rotation == pytest.approx(view.rotation.T @ last.rotation, abs=0.003)


def test_a_calibration_that_was_latched_before_the_node_started_is_found(rig):
    blank = np.zeros((480, 640), np.uint8)
    infos = rig.node.create_publisher(CameraInfo, "camera_info", latched_qos())
    infos.publish(camera_info_message(CAMERA, blank, rig.header()))
    camera = start(rig)
    rig.until(lambda: rig.ask(camera, blank) and rig.heard["status"][-1].reason == "few_features")
