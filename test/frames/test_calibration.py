import pytest
import yaml

from tiercel.errors import FrameError, SettingError
from tiercel.frames.calibration import Camera

K = [500, 0, 320, 0, 510, 240, 0, 0, 1]
MINIMAL = {"image_width": 640, "image_height": 480, "camera_matrix": {"rows": 3, "data": K}}


def load(tmp_path, text):
    (tmp_path / "camera.yaml").write_bytes(text.encode())
    return Camera.from_yaml(tmp_path / "camera.yaml")


def test_a_full_file(tmp_path):
    fields = MINIMAL | {
        "distortion_model": "equidistant",
        "distortion_coefficients": {"data": [0.1, "1e-3", 0, 0]},
        "rectification_matrix": {"data": list(range(9))},
        "projection_matrix": {"data": list(range(12))},
    }
    assert load(tmp_path, yaml.dump(fields)) == Camera(
        640, 480, "equidistant", (0.1, 0.001, 0, 0), tuple(K), tuple(range(9)), tuple(range(12))
    )


def test_optional_parts_describe_a_plain_pinhole(tmp_path):
    calibration = load(
        tmp_path,
        yaml.dump(
            MINIMAL | dict.fromkeys(("camera_frame", "new_camera_matrix", "rotation_matrix"), 1)
        ),
    )
    assert (calibration.distortion_model, calibration.d) == ("plumb_bob", ())
    assert calibration.r == (1, 0, 0, 0, 1, 0, 0, 0, 1)
    assert calibration.p == (500, 0, 320, 0, 0, 510, 240, 0, 0, 0, 1, 0)
    assert all(type(value) is float for value in calibration.k + calibration.r + calibration.p)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"camera_matrix": None}, "camera_matrix is missing"),
        ({"distortion_coeficients": [1]}, "did you mean 'distortion_coefficients'"),
        ({"distortion_model": "plumb-bob"}, "did you mean 'plumb_bob'"),
        ({"dist_coeffs": [-0.3, 0, 0, 0]}, "did you mean 'distortion_coefficients'"),
        ({"D": [-0.3, 0, 0, 0]}, "did you mean 'distortion_coefficients'"),
        ({"camera_model": "fisheye"}, "add distortion_model"),
        ({"image_width": 0}, "image_width must be a whole number"),
        ({"camera_matrix": {"data": K[:8]}}, "must have 9 numbers, not 8"),
        ({"camera_matrix": {"data": [0] * 9}}, "no positive focal length"),
        ({"camera_matrix": {"data": [500, 0, 0, 0, 510, 0, 320, 240, 1]}}, "row by row"),
        ({"camera_matrix": {"data": ["x"] * 9}}, "finite numbers"),
        ({"projection_matrix": {"data": [float("nan")] * 12}}, "finite numbers"),
        ({"distortion_coefficients": {"data": [1, 2]}}, "4 or 5 distortion coefficients, not 2"),
    ],
)
def test_wrong_fields(tmp_path, change, cause):
    with pytest.raises(SettingError, match=rf"camera\.yaml: .*{cause}"):
        load(tmp_path, yaml.dump(MINIMAL | change))


def test_wrong_files(tmp_path):
    with pytest.raises(SettingError, match="No such file"):
        Camera.from_yaml(tmp_path / "absent.yaml")
    with pytest.raises(SettingError, match="not valid YAML"):
        load(tmp_path, "a: [")
    with pytest.raises(SettingError, match="image_width is missing"):
        load(tmp_path, "")


ORB_SLAM_2 = """%YAML:1.0
# Camera.fx: 1
Camera.fx: 500.0
Camera.fy: 510 # pixels
Camera.cx: 320
Camera.cy: 240
Camera.k1: 0.2
Camera.k2: -0.9
Camera.p1: -5e-03
Camera.p2: 0.002
Viewer.PointSize:2
"""
ORB_SLAM_3 = ORB_SLAM_2.replace("Camera.", "Camera1.").replace(".p1", ".k3").replace(".p2", ".k4")
ORB_SLAM_3 += 'Camera.type: "KannalaBrandt8"\nCamera2.fx: 9\nCamera.width: 640\nCamera.height: 480'
OPENCV = """%YAML:1.0
---
image_width: 640
image_height: 480
camera_matrix: !!opencv-matrix
   dt: d
   data: [ 5.0e+02, 0., 320., 0., 510., 240., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   data: [ 0.2, -0.9, -0.005, 0.002, 0. ]
"""


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("\n", "\r"),
    ],
)
@pytest.mark.parametrize(
    ("text", "width", "model"),
    [(ORB_SLAM_2, 0, "plumb_bob"), (ORB_SLAM_3, 640, "equidistant"), (OPENCV, 640, "plumb_bob")],
)
def test_files_of_orb_slam_and_opencv(tmp_path, saved, text, width, model):
    camera = load(tmp_path, saved(text))
    assert (camera.width, camera.distortion_model, camera.k) == (width, model, tuple(K))
    assert camera.d[:4] == (0.2, -0.9, -0.005, 0.002)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Camera.cy", "Camera.c", "Camera.cy is missing"),
        ("500.0", "500,0", "Camera.fx must be a number"),
        ("Camera.k2", "Camera.k1", "k1 is given twice"),
        ("Viewer.PointSize", "Camera.type", "unknown Camera.type"),
    ],
)
def test_wrong_orb_slam_settings(tmp_path, old, new, cause):
    with pytest.raises(SettingError, match=cause):
        load(tmp_path, ORB_SLAM_2.replace(old, new))


def test_no_part_of_a_lens_is_dropped(tmp_path):
    assert load(tmp_path, ORB_SLAM_2 + "Camera.k5: 0.3").d[4:] == (0, 0, 0.3, 0)
    assert load(tmp_path, ORB_SLAM_2 + "Camera.model: fisheye").distortion_model == "equidistant"
    with pytest.raises(SettingError, match="image_width is given twice"):
        load(tmp_path, OPENCV + "image_width: 320")


def test_a_file_without_a_size_fits_only_images_that_its_centre_fits(tmp_path):
    camera = load(tmp_path, ORB_SLAM_2)
    camera.check_size(640, 480)
    with pytest.raises(FrameError, match="far from that of these 1280x960"):
        camera.check_size(1280, 960)
