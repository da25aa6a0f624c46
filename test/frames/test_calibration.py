import pytest
import yaml

from tiercel.errors import SettingError
from tiercel.frames.calibration import Calibration

K = [500, 0, 320, 0, 510, 240, 0, 0, 1]
MINIMAL = {"image_width": 640, "image_height": 480, "camera_matrix": {"rows": 3, "data": K}}


def load(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    return Calibration.from_yaml(tmp_path / "camera.yaml")


def test_a_full_file(tmp_path):
    fields = MINIMAL | {
        "distortion_model": "equidistant",
        "distortion_coefficients": {"data": [0.1, "1e-3", 0, 0]},
        "rectification_matrix": {"data": list(range(9))},
        "projection_matrix": {"data": list(range(12))},
    }
    assert load(tmp_path, yaml.dump(fields)) == Calibration(
        640, 480, "equidistant", (0.1, 0.001, 0, 0), tuple(K), tuple(range(9)), tuple(range(12))
    )


def test_optional_parts_describe_a_plain_pinhole(tmp_path):
    calibration = load(tmp_path, yaml.dump(MINIMAL))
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
        ({"image_width": 0}, "image_width must be a whole number"),
        ({"camera_matrix": {"data": K[:8]}}, "must have 9 numbers, not 8"),
        ({"camera_matrix": {"data": [0] * 9}}, "no positive focal length"),
        ({"camera_matrix": {"data": ["x"] * 9}}, "finite numbers"),
        ({"projection_matrix": {"data": [float("nan")] * 12}}, "finite numbers"),
        ({"distortion_coefficients": {"data": [1, 2]}}, "distortion_coefficients.*not 2"),
    ],
)
def test_wrong_fields(tmp_path, change, cause):
    with pytest.raises(SettingError, match=rf"camera\.yaml: .*{cause}"):
        load(tmp_path, yaml.dump(MINIMAL | change))


def test_wrong_files(tmp_path):
    with pytest.raises(SettingError, match="No such file"):
        Calibration.from_yaml(tmp_path / "absent.yaml")
    with pytest.raises(SettingError, match="not valid YAML"):
        load(tmp_path, "a: [")
    with pytest.raises(SettingError, match="image_width is missing"):
        load(tmp_path, "")
