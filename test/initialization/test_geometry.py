import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from initialization.worlds import LENSES, PINHOLE, WALL, error_of, matches, pose_of, solve
from tiercel.initialization.attempt import Reason
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.decomposition import poses_of_fundamental, poses_of_homography
from tiercel.initialization.hypotheses import Solver, as_models
from tiercel.initialization.rules import TRANSLATION, VOTE

SEEDS = range(25)


def sideways(rng, length=0.5):
    heading = rng.uniform(0, math.tau)
    way = math.cos(heading), math.sin(heading), rng.uniform(-0.2, 0.2)
    return pose_of(rng.normal(0, 0.04, 3), np.multiply(way, length))


def forward(rng):
    return pose_of(rng.normal(0, 0.03, 3), (*rng.normal(0, 0.05, 2), rng.choice([-0.6, 0.6])))


def anywhere(rng):
    way = rng.normal(size=3)
    return pose_of(rng.normal(0, 0.08, 3), 0.6 * way / np.linalg.norm(way))


SCENES = {
    "general": (anywhere, {}, "fundamental"),
    "planar": (sideways, {"plane": WALL[0]}, "homography"),
    "forward": (forward, {}, "fundamental"),
    "fisheye": (anywhere, {"camera": LENSES["equidistant"]}, "fundamental"),
    "half wrong": (anywhere, {"outliers": 0.5}, "fundamental"),
    "planar, half wrong": (sideways, {"plane": WALL[0], "outliers": 0.5}, "homography"),
    "rolled over": (
        lambda rng: pose_of((0, 0, rng.uniform(-3, 3)), (0.5, 0, 0)),
        {},
        "fundamental",
    ),
}


@pytest.mark.parametrize("name", SCENES)
def test_generated_scenes_give_the_right_pose(name):
    move, scene, model = SCENES[name]
    camera, accepted = scene.get("camera", PINHOLE), 0
    for rng in map(np.random.default_rng, SEEDS):
        truth = move(rng)
        pixels = matches(rng, truth, **scene)
        pixels = pixels[camera.bearings(pixels).reshape(-1, 2, 3)[..., 2].min(axis=1) > 0.1]
        verdict, motion = solve(pixels, camera)
        error = error_of(motion, truth)
        assert error.rotation < 1
        assert error.direction < 5
        assert motion.planar == (model == "homography")
        accepted += verdict.reason is Reason.INITIALIZED
    assert accepted >= 0.8 * len(SEEDS)


def test_no_map_is_wrong_however_short_the_move_or_noisy_the_matches():
    accepted = 0
    for rng in map(np.random.default_rng, range(300)):
        truth = anywhere(rng)
        truth = truth._replace(translation=truth.translation * rng.uniform(0, 1) ** 2)
        plane = (*rng.normal(0, 0.08, 2), 1 / 3) if rng.random() < 0.5 else None
        spoiled = {"outliers": rng.uniform(0, 0.6), "noise": rng.uniform(0.1, 1)}
        verdict, motion = solve(matches(rng, truth, plane=plane, **spoiled))
        if verdict.reason is Reason.INITIALIZED:
            accepted += 1
            assert error_of(motion, truth).right
    assert accepted > 50


def test_a_camera_that_only_turns_is_refused():
    for rng in map(np.random.default_rng, SEEDS):
        turn = pose_of(rng.normal(0, 0.05, 3) + np.array([0, 0.1, 0.1]), (0, 0, 0))
        verdict, _ = solve(matches(rng, turn, outliers=0.2, noise=rng.uniform(0, 0.6)))
        assert verdict.reason is Reason.PURE_ROTATION


@pytest.mark.parametrize(("k1", "zoom"), [(-0.1, 1), (0.1, 1), (0, 0.9), (0, 1.15)])
def test_a_turn_seen_through_a_wrong_calibration_is_refused(k1, zoom):
    k = np.multiply(PINHOLE.k, (zoom, 1, 1, 1, zoom, 1, 1, 1, 1))
    true_lens, texts = replace(PINHOLE, d=(k1, 0.0, 0.0, 0.0), k=tuple(k)), []
    for rng in map(np.random.default_rng, SEEDS):
        turn = pose_of((rng.normal(0, 0.02), rng.uniform(0.1, 0.45), 0), (0, 0, 0))
        verdict, _ = solve(matches(rng, turn, true_lens, noise=0.1))
        assert verdict.reason is not Reason.INITIALIZED
        texts.append(verdict.explanation)
    assert any("differs from its calibration" in text for text in texts)


def within(pixels, left, top, right, bottom):
    shares = pixels[:, 0] / (PINHOLE.width, PINHOLE.height)
    return ((shares > (left, top)) & (shares < (right, bottom))).all(axis=1)


def test_each_check_refuses_its_own_kind_of_scene():
    rng = np.random.default_rng(0)
    moving = matches(rng, pose_of((0, 0, 0), (0.4, 0, 0)), count=1500)
    resting = matches(rng, pose_of((0, 0, 0), (0, 0, 0)), count=1500, noise=0.1)
    turning = matches(rng, pose_of((0, 0.01, 0), (0, 0, 0)), count=1500)
    near = matches(rng, pose_of((0, 0.01, 0), (0.4, 0, 0)), count=1500)
    middle, corner = (0.07, 0.07, 0.93, 0.93), (0, 0, 0.6, 0.6)
    for parts, words in (
        ([matches(rng, sideways(rng), outliers=0.7)], "fit one motion"),
        ([moving[within(moving, *middle)], resting[~within(resting, *middle)]], "is still"),
        ([near[within(near, *corner)], turning[~within(turning, *corner)][::2]], "show parallax"),
    ):
        assert words in solve(np.concatenate(parts))[0].explanation


def test_a_bonnet_gets_no_vote_and_no_points():
    rng = np.random.default_rng(0)
    truth = pose_of((0, 0.05, 0), (0.4, 0, 0))
    scene, bonnet = matches(rng, truth), matches(rng, pose_of((0, 0, 0), (0, 0, 0)), noise=0.1)
    scene, bonnet = scene[within(scene, 0, 0, 1, 0.8)], bonnet[within(bonnet, 0, 0.8, 1, 1)]
    verdict, motion = solve(np.concatenate([scene, bonnet]))
    assert error_of(motion, truth).right
    assert not verdict.mapped[len(scene) :].any()
    assert motion.pairs[VOTE, len(scene) : len(scene) + len(bonnet)].max() < 1e-3


def test_a_plane_approached_at_a_slant_has_two_poses_and_is_refused():
    for rng in map(np.random.default_rng, SEEDS):
        pixels = matches(rng, pose_of((0, 0, 0), (0.3, 0, -0.6)), plane=(0.1, 0, 1 / 3))
        assert solve(pixels)[0].reason is Reason.AMBIGUOUS_PLANE


def test_an_object_with_most_of_the_matches_does_not_outvote_the_scene():
    accepted = 0
    for rng in map(np.random.default_rng, SEEDS):
        truth, own = sideways(rng), matches(rng, sideways(rng), count=8000)
        on_object = (np.abs(own[:, 0] - (150, 150)) < 70).all(axis=1)
        scene = matches(rng, truth)
        assert on_object.sum() > len(scene)
        verdict, motion = solve(np.concatenate([scene, own[on_object]]))
        if verdict.reason is Reason.INITIALIZED:
            accepted += 1
            assert error_of(motion, truth).right
    assert accepted >= 0.6 * len(SEEDS)


def test_a_rolling_shutter_that_bends_the_pose_is_noticed():
    bent = 0
    for rng in map(np.random.default_rng, range(60)):
        truth = sideways(rng, 0.15)
        pixels = matches(rng, truth, noise=0.2)
        pixels[:, 1] += (pixels[:, 1, 1:] / PINHOLE.height - 0.5) * rng.normal(0, 5, 2)
        verdict, motion = solve(pixels)
        if not error_of(motion, truth).right:
            bent += 1
            assert verdict.reason is not Reason.INITIALIZED
    assert bent >= 5


@pytest.mark.parametrize("shape", ["point", "line", "unrelated"])
def test_degenerate_matches_are_refused(shape):
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 360, (200, 2, 2)).astype(np.float32)
    if shape == "point":
        pixels[:] = (100, 100), (120, 90)
    elif shape == "line":
        pixels[:, :, 1], pixels[:, 1, 0] = 179.5, pixels[:, 0, 0] + rng.uniform(5, 30, 200)
    assert solve(pixels)[0].reason is not Reason.INITIALIZED


def test_points_are_the_true_ones_and_a_full_adjustment_cannot_improve_on_them():
    rng = np.random.default_rng(1)
    truth = sideways(rng)
    pixels = matches(rng, truth, count=120, noise=0.1)
    verdict, motion = solve(pixels)
    rays = PINHOLE.bearings(pixels[verdict.mapped]).reshape(-1, 2, 3)
    distances = np.linalg.norm(verdict.points, axis=1) * np.linalg.norm(truth.translation)
    assert 1.9 < distances.min() < 2.4
    assert 7.5 < distances.max() < 8.5

    def residuals(values):
        pose, points = pose_of(values[:3], values[3:6]), values[6:].reshape(-1, 3)
        seen = np.stack([points, points @ pose.rotation.T + pose.translation], axis=1)
        return (seen / np.linalg.norm(seen, axis=2, keepdims=True) - rays).ravel()

    turn = cv2.Rodrigues(motion.rotation)[0]
    ours = best = np.concatenate([turn, motion.direction, verdict.points], axis=None)
    for _ in range(2):
        slopes = [
            (residuals(best + step) - residuals(best)) / 1e-6 for step in np.eye(len(best)) * 1e-6
        ]
        best = best - np.linalg.lstsq(np.transpose(slopes), residuals(best), rcond=1e-7)[0]
    assert np.square(residuals(ours)).sum() < 1.02 * np.square(residuals(best)).sum()


def test_each_solver_finds_its_model_in_exact_matches():
    def nearest(poses, truth):
        wanted = as_models(truth.rotation, truth.translation / np.linalg.norm(truth.translation))
        return np.abs(poses - wanted).max(axis=1)

    for rng in map(np.random.default_rng, range(10)):
        truth, samples = anywhere(rng), np.arange(160).reshape(-1, 8)
        found = []
        for plane in (None, WALL[0]):
            pixels = matches(rng, truth, plane=plane, noise=0)
            found.append(Solver(solve(pixels)[1].pairs, len(pixels), CpuSteps()).solve(samples))
        for models, decompose in (
            (found[0].fundamentals, poses_of_fundamental),
            (found[1].homographies, poses_of_homography),
        ):
            assert np.median([nearest(decompose(model), truth).min() for model in models]) < 1e-3
        assert (
            np.abs(np.linalg.det(found[0].fundamentals[:, :TRANSLATION].reshape(-1, 3, 3))).max()
            < 1e-3
        )
        assert (nearest(found[0].poses, truth) < 1e-3).sum() >= 4


def test_the_seed_alone_decides_the_samples():
    rng = np.random.default_rng(0)
    pixels = matches(rng, anywhere(rng), outliers=0.4)
    first, again, other = (solve(pixels, seed=seed)[1].poses for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
