"""The initializer's steps through their driver and pynq, on the simulated cores."""

import numpy as np
import pytest

import tiercel
from tiercel.frames.sources import open_source
from tiercel.initialization.initializer import open_steps
from tiercel.initialization.settings import MOST_FEATURES
from tiercel.initialization.trial import Trial


def both():
    return open_steps("kv260_sim"), open_steps("cpu")


@pytest.mark.parametrize(
    ("count", "sought", "radius"),
    [(1, 1, 8192), (513, 9, 4), (1100, 70, 100), (1537, 33, 8192), (5, MOST_FEATURES, 300)],
)
def test_blocks_of_features_merge_into_the_cpus_matches(count, sought, radius):
    features, others = Trial(count, 1).features, Trial(sought, 1)
    features.descriptors[:, 1::2] = features.descriptors[:, :1]  # equals in every block
    others.descriptors[:, ::3] = features.descriptors[:, :1]
    others.expected[5::7] *= 100_000
    found, expected = (
        steps.nearest(others.descriptors, others.expected, features, radius) for steps in both()
    )
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("count", [2, MOST_FEATURES])
def test_each_row_is_normalized_at_its_own_magnitude(count):
    points = np.random.default_rng(0).normal(0.3, 1, (4, count)) * [[1e-9], [10], [1e9], [0]]
    points[1, 0] = np.nextafter(np.float32(64), np.float32(0))
    found, expected = (steps.normalize(points.astype(np.float32)) for steps in both())
    assert found[0] == pytest.approx(expected[0], abs=2e-5)
    assert np.array(found[1:]) == pytest.approx(np.array(expected[1:]), rel=1e-5, abs=0)


@pytest.mark.parametrize("name", ["kitti_00", "new_tsukuba"])
def test_real_footage_gives_the_cpus_first_pose(data, name):
    def first_map(executor):
        camera = tiercel.Camera.from_yaml(data / "twoview" / name / "camera.yaml")
        initializer = tiercel.MapInitializer(camera, executor=executor, features=600)
        with open_source(str(data / "twoview" / name / "img")) as source:
            attempts = enumerate(initializer.add(frame.image) for frame in source)
            return next((index, each.map) for index, each in attempts if each.map)

    (index, found), (expected_index, expected) = map(first_map, ("kv260_sim", "cpu"))
    assert (index, found.reference_index) == (expected_index, expected.reference_index)
    assert found.rotation == pytest.approx(expected.rotation, abs=1e-5)
    assert found.translation == pytest.approx(expected.translation, abs=1e-4)
