import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from initialization.worlds import LENSES, PINHOLE, ROOM, WALL, path, picture, project, texture
from tiercel.errors import ExecutorError, FrameError, SettingError
from tiercel.evaluation.initialization_accuracy import Pose, PoseError
from tiercel.frames.calibration import Camera
from tiercel.initialization.attempt import Reason
from tiercel.initialization.initializer import MapInitializer
from tiercel.realtime.clock import StageClock

SIDEWAYS = path((0.002, -0.006, 0.004), (0.04, 0.005, 0.01), 14)


@pytest.fixture(scope="module")
def frames():
    return [picture(pose) for pose in SIDEWAYS]


def attempts(frames, camera=PINHOLE, **changes):
    initializer = MapInitializer(camera, **changes)
    return (initializer.add(frame) for frame in frames)


def error_of(found, poses, index):
    first, second = poses[found.reference_index], poses[index]
    rotation = second.rotation @ first.rotation.T
    truth = Pose(rotation, second.translation - rotation @ first.translation)
    return PoseError.between(Pose(found.rotation, found.translation), truth)


def first_right_map(frames, poses, camera=PINHOLE, **changes):
    for index, attempt in enumerate(attempts(frames, camera, **changes)):
        if attempt.map:
            error = error_of(attempt.map, poses, index)
            assert error.rotation < 0.5
            assert error.direction < 3
            return attempt.map
    return pytest.fail(attempt.explanation)


@pytest.mark.parametrize("lens", LENSES)
def test_every_lens_gives_a_map_that_lies_on_the_walls(lens):
    camera = LENSES[lens]
    found = first_right_map((picture(pose, camera) for pose in SIDEWAYS), SIDEWAYS, camera)
    assert (found.reference_index, found.model) == (0, "fundamental")
    assert np.median(found.points[:, 2]) == pytest.approx(1)
    assert found.rotation @ found.rotation.T == pytest.approx(np.eye(3), abs=1e-12)
    for view, points in enumerate(
        [found.points, found.points @ found.rotation.T + found.translation]
    ):
        assert np.median(np.abs(project(camera, points) - found.pixels[:, view])) < 0.1
    walls = (found.points @ np.transpose(ROOM)).max(axis=1)
    assert np.median(np.abs(walls / np.median(walls) - 1)) < 0.04


@pytest.mark.parametrize(
    ("turn", "translation", "planes", "model"),
    [
        ((0, 0.003, 0), (0, 0, -0.08), ROOM, "fundamental"),
        ((0, -0.01, 0), (0.06, 0, 0), WALL, "homography"),
        ((0, 0, 0.12), (0.03, 0, 0), ROOM, "fundamental"),
    ],
    ids=["forward", "along a wall", "rolling"],
)
def test_other_motions_and_scenes(turn, translation, planes, model):
    poses = path(turn, translation, 14)
    assert first_right_map((picture(pose, planes=planes) for pose in poses), poses).model == model


def test_a_slow_camera_keeps_its_reference_until_there_is_parallax():
    poses = path((0, 0, 0), (0.004, 0, 0), 40)
    assert first_right_map(map(picture, poses), poses).reference_index == 0


def test_a_jolt_beyond_the_search_radius_is_followed():
    poses = [SIDEWAYS[0], path((0, 0.15, 0), (0.25, 0, 0), 2)[1]]
    first_right_map(map(picture, poses), poses, search_radius=10)


def test_a_bonnet_does_not_pass_for_a_still_camera(frames):
    covered = [np.vstack([frame[:290], texture(1)[:70, :480]]) for frame in frames]
    assert first_right_map(covered, SIDEWAYS).pixels[..., 1].max() < 292


def test_a_large_frame_is_reduced_but_reported_in_its_own_pixels(frames):
    camera = Camera.pinhole(1920, 1440, 4 * PINHOLE.focal)
    large = (cv2.cvtColor(cv2.resize(frame, (1920, 1440)), cv2.COLOR_GRAY2BGR) for frame in frames)
    found = first_right_map(large, SIDEWAYS, camera, max_megapixels=0.2)
    assert np.median(np.abs(project(camera, found.points) - found.pixels[:, 0])) < 0.3


def test_one_map_follows_another_and_all_repeat_exactly(frames):
    initializer, buffer = MapInitializer(PINHOLE), np.empty((360, 500), np.uint8)
    first = [initializer.add(frame) for frame in frames]
    initializer.reset()
    again = []
    for frame in frames:  # through a padded buffer that is used again
        buffer[:, :480] = frame
        again.append(initializer.add(buffer[:, :480]))
        if len(again) == 2:
            initializer.warm_up()
    ends = [index for index, attempt in enumerate(first) if attempt.map]
    assert len(ends) >= 3
    assert [first[end].map.reference_index for end in ends] == [0, *ends[:-1]]
    assert [each.explanation for each in first] == [each.explanation for each in again]
    for end in ends:
        assert error_of(first[end].map, SIDEWAYS, end).right
        assert np.array_equal(first[end].map.points, again[end].map.points)
        assert first[end].matches >= first[end].inliers >= len(first[end].map.points)


def test_a_blank_frame_keeps_the_reference_and_a_new_scene_renews_it(frames):
    blank, other = np.full_like(frames[0], 90), texture(2)[:360, :480]
    seen = attempts([blank, frames[0], blank, frames[0], other, other])
    assert [(each.reason, each.reference_index) for each in seen] == [
        (Reason.FEW_FEATURES, 0),
        (Reason.FIRST_FRAME, 1),
        (Reason.FEW_FEATURES, 1),
        (Reason.STILL_CAMERA, 1),
        (Reason.FEW_MATCHES, 1),
        (Reason.STILL_CAMERA, 4),
    ]


def test_a_fixed_camera_is_still_even_when_half_its_view_moves_rigidly(frames):
    watched = [texture(1)[:360, :480].copy() for _ in frames]
    for view, frame in zip(watched, frames, strict=True):
        view[50:310, 70:410] = frame[50:310, 70:410]
    _, *later = attempts(watched)
    assert {each.reason for each in later} == {Reason.STILL_CAMERA}


def test_turning_and_too_short_a_move_are_told_apart():
    _, *turning = attempts(map(picture, path((0.005, 0.02, 0.005), (0, 0, 0), 8)))
    assert {each.reason for each in turning} == {Reason.PURE_ROTATION}
    _, short = attempts(map(picture, path((0, 0, 0), (0.035, 0, 0), 2)))
    assert short.reason is Reason.LITTLE_PARALLAX
    assert f"{short.parallax:.2f} degrees" in short.explanation
    assert np.degrees(0.035 / 7) < short.parallax < 1  # nothing in view is further away


def test_a_strict_limit_on_uncertainty_holds_the_map_back(frames):
    *_, last = attempts(frames[:6], max_uncertainty=0.01)
    assert last.reason is Reason.UNCERTAIN


@pytest.mark.parametrize("size", [(1, 1), (33, 33), (40, 3000), (3000, 20), (97, 65), (8192, 130)])
def test_odd_sizes_of_noise_give_a_reason(size):
    noise = np.random.default_rng(0).integers(0, 256, (3, *size[::-1], 3), dtype=np.uint8)
    for attempt in attempts([*noise, noise[2]], Camera.pinhole(*size, 300)):
        assert attempt.map is None
        assert attempt.matched_pixels.shape == (len(attempt.inlier_mask), 2, 2)


def test_bad_input_is_refused_with_its_cause_and_is_not_counted(frames):
    with pytest.raises(SettingError, match="must be a Camera"):
        MapInitializer(np.eye(3))
    with pytest.raises(SettingError, match="uncalibrated"):
        MapInitializer(replace(PINHOLE, k=(0.0,) * 9))
    with pytest.raises(SettingError, match="did you mean 'min_parallax'"):
        MapInitializer(PINHOLE, parallax=2)
    with pytest.raises(ExecutorError, match="no kv260 executor"):
        MapInitializer(PINHOLE, executor="kv260")
    initializer = MapInitializer(PINHOLE)
    with pytest.raises(FrameError, match="480x360 images, but they are 480x100"):
        initializer.add(frames[0][:100])
    with pytest.raises(FrameError, match="uint8"):
        initializer.add(frames[0] / 255)
    assert initializer.add(frames[0]).reference_index == 0


def test_the_clock_gets_every_stage(frames):
    initializer, clock = MapInitializer(PINHOLE), StageClock()
    for frame in frames[::4]:
        initializer.add(frame, clock)
    assert set(clock.stages_ms) == {"features", "match", "pose", "check"}


def test_nothing_is_compiled_after_warm_up():
    code = (
        "import gc, numba, sys; sys.path[:0] = sys.argv[1:]\n"
        "from initialization.test_initializer import *\n"
        "kind = numba.core.registry.CPUDispatcher\n"
        "kernels = [k for k in gc.get_objects() if isinstance(k, kind)]\n"
        "MapInitializer(PINHOLE).warm_up()\n"
        "before = [len(k.signatures) for k in kernels]\n"
        "frames = [*map(picture, SIDEWAYS[:6]), texture(2)[:360, :480]]\n"
        "assert any([each.map for each in attempts(frames)])\n"
        "assert any(before) and before == [len(k.signatures) for k in kernels]\n"
    )
    subprocess.run([sys.executable, "-c", code, *sys.path], check=True)
