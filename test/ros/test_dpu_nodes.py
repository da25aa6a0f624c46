import pytest

pytest.importorskip("rclpy")

from tiercel_perception.srv import Detect
from vision_msgs.msg import Detection2DArray

from detection.exported import exported_yolo
from detection.tiny_models import cell_frames
from tiercel.ros.messages import image_message


def test_the_detector_and_the_scheduler_run_a_dpus_folder(rig, tmp_path):
    settings = {"executor": "kv260_sim", "dpu_folder": str(exported_yolo(tmp_path)[1])}
    (frame,), boxes = cell_frames(1), []
    rig.start("detector", **settings)
    rig.start("scheduler", deadline=30.0, image_topics="eye/image", **settings)
    rig.probe.listen(Detection2DArray, "scheduler/eye/boxes", boxes.append)
    camera = rig.camera(topic="eye/image")

    def served():
        camera.publish(image_message(frame, rig.header()))
        rig.probe.spin_for(0.1)
        return boxes

    rig.until(served)
    rig.until_active("detector")
    answer = rig.call(Detect, "detector/detect", image=image_message(frame, rig.header()))
    assert (answer.executor, len(answer.detections), len(boxes[0].detections)) == (
        "kv260_sim",
        2,
        2,
    )
