import cv2
import numpy as np
import pytest

from tiercel.errors import FrameError
from tiercel.evaluation.scene import RenderedScene


@pytest.fixture(scope="module")
def scene():
    return RenderedScene()


def test_frames_depend_only_on_seed_and_index(scene):
    other = RenderedScene()
    for index in (280, 3, 150, 210):
        other.render(index)
    for index in (150, 240):
        assert np.array_equal(scene.render(index).image, other.render(index).image)
    assert cv2.absdiff(scene.render(0).image, RenderedScene(seed=1).render(0).image).mean() > 5


def test_starts_empty_with_mild_noise(scene):
    first, second = scene.render(0), scene.render(1)
    assert not first.mask.any()
    assert first.boxes == {}
    assert np.std(first.image.astype(float) - second.image) == pytest.approx(2.15, abs=0.2)


def test_mask_and_boxes_match_the_picture(scene):
    empty, frame = scene.render(0).image, scene.render(170)
    assert set(np.unique(frame.mask)) == {0, 127, 255}
    changed = cv2.absdiff(empty, frame.image).max(axis=2) > 14
    assert changed[frame.mask == 0].mean() < 0.005
    assert changed[frame.mask == 255].mean() > 0.95
    shadow = frame.mask == 127
    assert frame.image[shadow].sum() / empty[shadow].sum() == pytest.approx(0.74, abs=0.02)
    _, _, blobs, _ = cv2.connectedComponentsWithStats((frame.mask == 255).astype(np.uint8))
    assert sorted(frame.boxes.values()) == sorted(tuple(blob[:4]) for blob in blobs[1:])
    assert list(frame.boxes) == [1, 2, 3]


def test_the_pillar_hides_one_robot_for_a_second(scene):
    hidden = [index for index in range(90, 150) if 1 not in scene.render(index).boxes]
    assert hidden == list(range(hidden[0], hidden[-1] + 1))
    assert len(hidden) == pytest.approx(scene.rate, abs=3)


def test_the_camera_rests_until_it_moves(scene):
    start = scene.render(0).position
    assert np.array_equal(scene.render(scene.moves_from - 1).position, start)
    assert not np.array_equal(scene.render(scene.moves_from).position, start)


def test_poses_explain_the_parallax(scene):
    frames = scene.render(scene.moves_from + 5), scene.render(scene.moves_from + 15)
    first, second = (cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY) for frame in frames)
    still = cv2.erode((frames[0].mask == 0).astype(np.uint8), np.ones((41, 41)))
    before = cv2.goodFeaturesToTrack(first, 500, 0.02, 7, mask=still)
    after, found, _ = cv2.calcOpticalFlowPyrLK(first, second, before, None)
    before, after = before[found == 1], after[found == 1]
    assert len(before) > 300

    cameras = [
        scene.camera_matrix @ frame.rotation.T @ np.c_[np.eye(3), -frame.position]
        for frame in frames
    ]
    points = cv2.triangulatePoints(*cameras, before.T, after.T)
    seen = cameras[1] @ points
    assert np.median(np.linalg.norm(seen[:2] / seen[2] - after.T, axis=0)) < 0.1
    near, far = np.percentile(points[2] / points[3], [5, 80])
    assert near < 4.2
    assert far == pytest.approx(7.0, abs=0.3)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (161, 97), (120, 320), (1280, 720)])
def test_any_size(width, height):
    scene = RenderedScene(width, height)
    for index in (170, len(scene) - 1):
        frame = scene.render(index)
        assert frame.image.shape == (height, width, 3)
        assert frame.mask.shape == (height, width)


def test_refusals(scene):
    with pytest.raises(IndexError):
        scene.render(len(scene))
    with pytest.raises(FrameError, match="empty"):
        RenderedScene(0, 480)
