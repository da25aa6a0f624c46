"""The initializer's heavy steps on every executor, and the map that they lead to."""

import numpy as np
import pytest

from initialization.test_heavy_steps import distances, features_of
from initialization.worlds import matches, picture, pose_of, solve, texture
from tiercel.executors.agreement import check_against_cpu
from tiercel.executors.choice import choose_executor
from tiercel.frames.calibration import Camera
from tiercel.initialization import rules
from tiercel.initialization.algebra import matrix_of, vector_at
from tiercel.initialization.initializer import MapInitializer, open_steps
from tiercel.initialization.steps import NO_DISTANCE
from tiercel.initialization.trial import TOLERANCES, Trial

ON_A_GPU = [pytest.mark.cuda, pytest.mark.gpu]


@pytest.fixture
def steps(executor):
    return open_steps(choose_executor(executor, (executor,), "a test"))


def test_normalize_gives_zero_mean_and_unit_mean_deviation(steps):
    points = np.random.default_rng(0).normal([[1], [-2], [0], [5]], 3, (4, 333)).astype(np.float32)
    points[2] = 7
    normalized, means, scales = steps.normalize(points)
    assert means == pytest.approx(points.mean(axis=1), abs=1e-5)
    assert np.abs(normalized).mean(axis=1) == pytest.approx([1, 1, 0, 1])
    assert normalized == pytest.approx((points - means[:, None]) * scales[:, None], abs=1e-5)


@pytest.mark.parametrize("radius", [4, 40, 8192])
def test_nearest_agrees_with_comparing_everything(steps, radius):
    own, other = features_of(texture()[:200, :300], 150), features_of(texture()[3:203, 5:305], 150)
    expected = np.random.default_rng(0).integers(-30, 330, own.pixels.T.shape, dtype=np.int32)
    near = (np.abs(expected[:, None] - other.pixels.T) <= radius).all(axis=2)
    table = np.where(near, distances(own.descriptors, other.descriptors), NO_DISTANCE)
    index, best, second = steps.nearest(own.descriptors, expected, other, radius)
    assert np.array_equal([best, second], np.sort(table)[:, :2].T)
    assert np.array_equal(index, table.argmin(axis=1))


@pytest.mark.parametrize("kind", [rules.HOMOGRAPHY, rules.FUNDAMENTAL, rules.POSE])
def test_scores_are_the_rule_summed_over_single_matches(steps, kind):
    rng = np.random.default_rng(0)
    _, motion = solve(matches(rng, pose_of((0, 0.05, 0), (0.2, 0, 0)), count=150, outliers=0.3))
    models, pairs = motion.poses[:3].copy(), motion.pairs
    if kind == rules.FUNDAMENTAL:
        for model in models:
            model[:9] = np.cross(model[9:], model[:9].reshape(3, 3), axis=0).ravel()
    wanted = [
        sum(
            vote * rules.support(kind, matrix_of(model), vector_at(model, 9), pairs, at, 0.05**-2)
            for at, vote in enumerate(pairs[rules.VOTE])
        )
        for model in models
    ]
    assert wanted[0] > 10
    assert steps.score(kind, models, pairs, 0.05) == pytest.approx(wanted, rel=1e-3)


def test_kinds_are_scored_together_as_they_are_alone_even_if_one_has_no_model(steps):
    trial = Trial(37, 3)
    groups = [
        (kind, models[:count])
        for (kind, models), count in zip(trial.groups, (3, 0, 1), strict=True)
    ]
    together = steps.score_each(groups, trial.pairs, 0.01)
    alone = [steps.score(kind, models, trial.pairs, 0.01) for kind, models in groups]
    assert [each.tolist() for each in together] == [each.tolist() for each in alone]
    assert list(map(len, together)) == [3, 0, 1]
    assert np.concatenate(together).min() > 1


def test_buffers_grow_and_results_stay_valid(steps):
    small, large = (np.arange(4 * count, dtype=np.float32).reshape(4, -1) for count in (1, 4099))
    first, second = steps.normalize(small), steps.normalize(large)
    steps.normalize(small + 1)
    assert [each.ravel().tolist() for each in first] == [[0] * 4, [0, 1, 2, 3], [1] * 4]
    assert second[1] == pytest.approx(large.mean(axis=1, dtype=float))


@pytest.mark.parametrize(
    ("width", "features"), [(320, 100), pytest.param(641, 2000, marks=ON_A_GPU)]
)
def test_two_pictures_give_the_cpus_map(executor, width, features):
    camera = Camera.pinhole(width, 3 * width // 4, 0.8 * width)
    pose = pose_of((0, -0.02, 0), (0.3, 0, 0))
    frames = picture(pose_of((0, 0, 0), (0, 0, 0)), camera), picture(pose, camera)
    maps = []
    for name in ("cpu", executor):
        initializer = MapInitializer(
            camera, executor=name, features=features, min_matches=30, max_samples=64
        )
        _, attempt = map(initializer.add, frames)
        assert attempt.map, attempt.explanation
        maps.append(attempt.map)
    expected, found = maps
    assert found.rotation == pytest.approx(pose.rotation, abs=0.01)
    assert found.rotation == pytest.approx(expected.rotation, abs=1e-3)
    assert found.translation == pytest.approx(expected.translation, abs=2e-3)


@pytest.mark.cuda
@pytest.mark.gpu
@pytest.mark.parametrize(("count", "hypotheses"), [(257, 1), (2000, 200), (20_001, 1500)])
def test_a_gpu_agrees_with_the_cpu_at_full_size_and_repeats_itself(count, hypotheses):
    trial, gpu = Trial(count, hypotheses), choose_executor("cuda", ("cuda",), "a test")
    check_against_cpu("a test", gpu, lambda name: trial.run(open_steps(name)), TOLERANCES)
    first, *repeats = (trial.run(steps) for steps in [open_steps(gpu)] * 20)
    assert all(np.array_equal(each[name], first[name]) for each in repeats for name in first)
