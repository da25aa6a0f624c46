import cv2
import numpy as np
import pytest

from tiercel.errors import SettingError
from tiercel.frames.bearings import bearings
from tiercel.frames.calibration import Calibration

K = np.array([[400.0, 0, 320], [0, 410, 240], [0, 0, 1]])
P = (200, 0, 300, 0, 0, 200, 200, 0, 0, 0, 1, 0)


def camera(model="plumb_bob", d=(), k=K):
    return Calibration(640, 480, model, d, tuple(k.flat), tuple(np.eye(3).flat), P)


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("", ()),
        ("plumb_bob", (-0.3, 0.1, 0.001, -0.002, 0)),
        ("rational_polynomial", (0.4, -0.1, 0, 0, 0.01, 0.7, 0, 0)),
        ("equidistant", (0.02, -0.01, 0, 0)),
        ("equidistant", (0.0, 0, 0, 0)),
    ],
)
def test_bearings_undo_the_projection(model, d):
    points = np.random.default_rng(0).uniform((-0.8, -0.6, 1), (0.8, 0.6, 1), (50, 1, 3))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    pixels = project(points, np.zeros(3), np.zeros(3), K, np.array(d or (0.0,) * 4))[0]
    expected = points[:, 0] / np.linalg.norm(points, axis=2)
    assert bearings(camera(model, d), pixels, rectified=False) == pytest.approx(expected, abs=1e-5)


def test_a_rectified_image_uses_p_and_no_distortion():
    (ray,) = bearings(camera(d=(-0.3, 0, 0, 0, 0)), [(500, 200)], rectified=True)
    assert ray == pytest.approx([0.5**0.5, 0, 0.5**0.5])


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [(camera(k=K * 0), "uncalibrated"), (camera("omni", (1.0, 0, 0, 0)), "'omni'")],
)
def test_an_unusable_calibration_is_refused(calibration, cause):
    with pytest.raises(SettingError, match=cause):
        bearings(calibration, [(0, 0)], rectified=False)
