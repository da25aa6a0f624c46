from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tiercel.errors import FrameError, SettingError
from tiercel.frames.calibration import Camera

K = np.array([[400.0, 0, 320], [0, 410, 240], [0, 0, 1]])
P = (200, 0, 300, 0, 0, 200, 200, 0, 0, 0, 1, 0)


def camera(model="plumb_bob", d=(), k=K):
    return Camera(640, 480, model, d, tuple(k.flat), tuple(np.eye(3).flat), P)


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
    assert camera(model, d).bearings(pixels) == pytest.approx(expected, abs=1e-5)
    assert camera(model, (*d, 0)).bearings(pixels) == pytest.approx(expected, abs=1e-5)
    assert camera(model, d).bearings([]).shape == (0, 3)


def test_a_fisheye_sees_behind_its_image_plane():
    angle = np.radians(100)
    pixel = 320 + 400 * angle * (1 - 0.01 * angle**2), 240
    (ray,) = camera("equidistant", (-0.01, 0, 0, 0)).bearings([pixel])
    assert ray == pytest.approx([np.sin(angle), 0, np.cos(angle)], abs=1e-5)


def test_a_rectified_image_uses_p_and_no_distortion():
    (ray,) = camera(d=(-0.3, 0, 0, 0, 0)).rectified().bearings([(500, 200)])
    assert ray == pytest.approx([0.5**0.5, 0, 0.5**0.5])


@pytest.mark.parametrize("form", [Camera.checked, Camera.rectified])
def test_binning_and_a_region_of_interest_keep_each_pixel_on_its_ray(form):
    whole = camera(d=(-0.3, 0.1, 0, 0, 0))
    roi = SimpleNamespace(x_offset=100, y_offset=80, width=200, height=120)
    part = Camera.from_info(SimpleNamespace(**vars(whole), binning_x=2, binning_y=4, roi=roi))
    # This pixel joins the columns 120 to 121 and the rows 100 to 103.
    assert form(part).bearings([(10, 5)]) == pytest.approx(form(whole).bearings([(120.5, 101.5)]))
    with pytest.raises(FrameError, match="for 100x30 images, but they are 640x480"):
        part.check_size(640, 480)


@pytest.mark.parametrize(
    ("unusable", "cause"),
    [
        (camera(k=K * 0), "uncalibrated"),
        (camera(k=K * np.nan), "not finite"),
        (camera(k=K * 1e-300), "uncalibrated"),
        (camera(d=(1e300, 0, 0, 0, 0)), "or over 1e"),
        (camera("omni", (1.0, 0, 0, 0)), "'omni'"),
        (camera("equidistant", (1.0, 0, 0, 0, 1)), "4 distortion coefficients, not 5"),
    ],
)
def test_an_unusable_calibration_is_refused(unusable, cause):
    with pytest.raises(SettingError, match=cause):
        unusable.checked()
