import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import CameraInfo, Image
from tiercel_perception.msg import Timing, Track, TrackArray
from tiercel_perception.srv import StartTrack, StopTrack
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import Marker, MarkerArray

from tiercel.box import Box
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.frames.drawing import colour_of
from tiercel.pipeline.tracker_choice import chosen_tracker
from tiercel.ros.messages import boxes_message, boxes_of, decode_image, image_message

FRAMES, BOXES = swaying_targets((320, 240), 40, count=4, length=60)
K = [200.0, 0.0, 159.5, 0.0, 200.0, 119.5, 0.0, 0.0, 1.0]


def start_tracker(rig, **parameters):
    rig.start("tracker", **parameters)
    topics = {"boxes": Detection2DArray, "tracks": TrackArray, "timing": Timing}
    for name, message_type in topics.items():
        rig.listen(message_type, f"tracker/{name}")
    rig.awaited = list(topics)
    rig.until_active("tracker")


def start(rig, box, **fields):
    return rig.call(
        StartTrack,
        "tracker/start",
        **dict(zip(Box._fields, map(float, box), strict=True)),
        **fields,
    )


def test_tracks_start_from_a_parameter_a_service_and_a_topic_and_stop(rig):
    start_tracker(rig, initial_boxes=BOXES[0].as_text())
    camera = rig.camera()
    offers = rig.camera(message_type=Detection2DArray, topic="targets")
    first = rig.ask(camera, FRAMES[0]).header
    for frame in FRAMES[1:15]:
        rig.ask(camera, frame)

    assert start(rig, BOXES[1], stamp=first.stamp, label="late").id == 2
    refused = start(rig, (900, 0, 5, 5))
    assert (refused.success, "wholly outside" in refused.message) == (False, True)
    offers.publish(boxes_message([*BOXES[:3], Box(np.nan, 0, 1, 1)], "car", first))
    for frame in FRAMES[15:30]:
        rig.ask(camera, frame)
    rig.probe.spin_for(0.3)
    rig.ask(camera, FRAMES[30])

    tracks = rig.heard["tracks"][-1].tracks
    assert [(each.id, each.label) for each in tracks] == [(1, ""), (2, "late"), (3, "car")]
    assert [each.id for each in rig.heard["boxes"][-1].detections] == ["1", "2", "3"]
    # Half way round its circle of 12 px, each target moves up at 38 px a second.
    for track, box, first_box in zip(tracks, boxes_of(rig.heard["boxes"][-1]), BOXES, strict=False):
        assert box == pytest.approx(first_box._replace(x=first_box.x - 24), abs=3)
        assert (track.x, track.width) == pytest.approx((box.x, box.width))
        assert (track.state, track.velocity_y) == (Track.TRACKING, pytest.approx(-36, abs=12))
    assert "not finite" in rig.log

    assert rig.call(StopTrack, "tracker/stop", id=2).success
    assert "no track 2" in rig.call(StopTrack, "tracker/stop", id=2).message
    rig.ask(camera, np.zeros_like(FRAMES[0]))
    hidden = rig.heard["tracks"][-1].tracks
    assert [(each.id, each.state) for each in hidden] == [(1, Track.OCCLUDED), (3, Track.OCCLUDED)]
    assert not rig.heard["boxes"][-1].detections
    assert rig.call(StopTrack, "tracker/stop", all=True).success
    rig.ask(camera, FRAMES[31])
    assert not rig.heard["tracks"][-1].tracks

    assert rig.transition("deactivate", "tracker")
    assert "not active" in start(rig, BOXES[0]).message


def test_siamrpn_follows_two_targets_and_times_its_stages(rig):
    start_tracker(
        rig, tracker="siamrpn", initial_boxes=f"{BOXES[0].as_text()};{BOXES[1].as_text()}"
    )
    camera = rig.camera()
    for frame in FRAMES[:31]:
        timing = rig.ask(camera, frame)
    assert {"preprocess", "backbone", "neck", "head", "postprocess"} <= {
        each.name for each in timing.stages
    }
    expected = [pytest.approx((box.center[0] - 24, box.center[1]), abs=4) for box in BOXES[:2]]
    assert [box.center for box in boxes_of(rig.heard["boxes"][-1])] == expected
    assert "siamrpn has no preset" in rig.set("preset", "published", "tracker").reason


def test_bearings_need_a_calibration_and_the_overlay_draws_only_while_watched(rig):
    rig.start("overlay", image_topic="eye/image_raw", wait_ms=5000.0)
    start_tracker(rig, image_topic="eye/image_raw", initial_boxes="240,100,40,40")
    rig.until_active("overlay")
    poses = rig.listen(PoseArray, "tracker/poses")
    camera = rig.camera(topic="eye/image_raw")
    infos = rig.camera(message_type=CameraInfo, topic="eye/camera_info")
    rig.ask(camera, FRAMES[0])
    rig.until_logged(f"no poses: nothing has arrived on {rig.topic('eye/camera_info')}")
    assert (camera.get_subscription_count(), poses) == (1, [])

    pictures, markers = (
        rig.listen(Image, "overlay/image"),
        rig.listen(MarkerArray, "overlay/markers"),
    )
    rig.until(lambda: camera.get_subscription_count() == 2)

    def drawn():
        infos.publish(CameraInfo(width=320, height=240, k=K))
        rig.ask(camera, FRAMES[0])
        return poses and pictures and markers and len(markers[-1].markers) == 3

    rig.until(drawn)
    rig.probe.spin_for(0.5)
    position, turn = poses[-1].poses[0].position, poses[-1].poses[0].orientation
    expected = np.array([100, 0, 200]) / np.hypot(100, 200)
    assert [position.x, position.y, position.z] == pytest.approx(expected, abs=0.01)
    x_axis = 1 - 2 * (turn.y**2 + turn.z**2), 2 * turn.w * turn.z, -2 * turn.w * turn.y
    assert x_axis == pytest.approx(expected, abs=0.01)
    clear, arrow, text = markers[-1].markers
    assert (clear.action, arrow.type, text.text) == (Marker.DELETEALL, Marker.ARROW, "#1")
    outline = (decode_image(pictures[-1]) == colour_of(1)).all(axis=2)
    assert outline[105:135, 238:243].any(axis=1).all()

    for subscription in list(rig.node.subscriptions):
        if "overlay" in subscription.topic_name:
            rig.node.destroy_subscription(subscription)
    rig.until(lambda: camera.get_subscription_count() == 1)


def test_the_overlay_tints_the_mask_of_the_same_frame(rig):
    rig.start("overlay", wait_ms=5000.0)
    pictures = rig.listen(Image, "overlay/image")
    camera, masks = rig.camera(), rig.camera(topic="foreground/mask")
    grey = np.full((120, 160), 100, np.uint8)
    for count, left in enumerate((10, 80), 1):
        mask, header = np.zeros_like(grey), rig.header()
        mask[60:90, left : left + 30] = 255
        masks.publish(image_message(mask, header))
        rig.probe.spin_for(0.3)
        camera.publish(image_message(grey, header))
        rig.until(lambda count=count: len(pictures) == count)
        assert np.array_equal(decode_image(pictures[-1])[30:, :, 1] > 100, mask[30:] > 0)


@pytest.mark.kv260
@pytest.mark.parametrize("kind", ["kcf", "siamrpn"])
def test_targets_are_followed_on_the_simulated_kv260(rig, kind):
    chosen_tracker({"tracker": kind, "executor": "kv260_sim"})  # so the node need not build cores
    boxes = ";".join(box.as_text() for box in BOXES[:2])
    start_tracker(rig, tracker=kind, executor="kv260_sim", initial_boxes=boxes)
    rig.until_active("tracker")
    camera = rig.camera()
    for frame in FRAMES[:16]:
        timing = rig.ask(camera, frame)
    assert timing.executor == "kv260_sim"
    # A quarter of the way round its circle of 12 px.
    for box, first in zip(boxes_of(rig.heard["boxes"][-1]), BOXES[:2], strict=True):
        assert box == pytest.approx(first._replace(x=first.x - 12, y=first.y + 12), abs=3)
