import itertools
import math
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest

import tiercel
from initialization.worlds import pose_of
from tiercel.errors import SourceError
from tiercel.evaluation import initialization_bench as bench
from tiercel.evaluation.initialization_accuracy import (
    InitializationScore,
    PoseError,
    TiercelContender,
    load_posed_sequences,
    try_start,
)
from tiercel.frames.calibration import Camera
from tiercel.frames.sources import open_source
from tiercel.initialization.attempt import Reason
from tiercel.initialization.initializer import MapInitializer

CALIBRATION = """image_width: 8
image_height: 8
camera_matrix: {rows: 3, cols: 3, data: [9, 0, 4, 0, 9, 4, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


@pytest.fixture
def default_threads():
    yield
    tiercel.set_threads(0)


def test_errors_are_angles_and_a_reversed_direction_is_wrong():
    truth = pose_of((0, 0.1, 0), (2, 0, 0))
    errors = [
        PoseError.between(pose_of((0, 0.1 + math.radians(turn), 0), way), truth)
        for turn, way in ((1, (1, 0, 0)), (3, (1, 0, 0)), (0, (-1, 0, 0)), (0, (1, 1, 0)))
    ]
    assert np.array(errors) == pytest.approx(np.array([(1, 0), (3, 0), (0, 180), (0, 45)]))
    assert InitializationScore.of([*errors, None]) == pytest.approx((1, 3, 1, 0.5, 22.5))


def test_a_sequence_gives_poses_between_its_cameras(tmp_path):
    with pytest.raises(SourceError, match="no subfolder"):
        load_posed_sequences(tmp_path)
    (tmp_path / "walk/img").mkdir(parents=True)
    (tmp_path / "walk/camera.yaml").write_text(CALIBRATION)
    cv2.imwrite(str(tmp_path / "walk/img/1.png"), np.zeros((8, 8), np.uint8))
    (tmp_path / "walk/poses.txt").write_text("0 0 0 0\n")
    with pytest.raises(SourceError, match="quaternion"):
        load_posed_sequences(tmp_path)
    # The second camera is a metre to the right, and looks to the right.
    (tmp_path / "walk/poses.txt").write_text("0 0 0 0 0 0 0 1\n1 1 0 0 0 1 0 1\n")
    (sequence,) = load_posed_sequences(tmp_path)
    rotation, translation = sequence.true_pose(0, 1)
    assert rotation @ (3, 0, 0) + translation == pytest.approx([0, 0, 2])
    with pytest.raises(SourceError, match="1 frames, but 2 poses"):
        sequence.read()


@pytest.mark.usefixtures("default_threads")
def test_the_benchmarks_score_everyone_on_the_rendered_scene():
    whole = bench.rendered_sequence(320, 240)
    sequences = [replace(whole, positions=whole.positions[:25])]
    ours, *peers = bench.accuracy(sequences, lambda items, _: items).rows
    assert ours[:4] == ("Tiercel", 2, 0, 0)
    assert peers
    assert all(sum(row[1:4]) == 2 for row in peers)
    table = bench.geometry(sequences, lambda items, _: items)
    assert table.rows[0][:2] == ("Tiercel", "Tiercel")
    assert table.rows[0][2] >= 1  # no check applies here, and the first pair has hardly moved
    assert all(sum(row[2:5]) == 2 for row in table.rows)
    assert {len(row) for row in table.rows} == {len(table.columns)}


@pytest.mark.slow
def test_real_sequences_meet_the_targets(data):
    errors = []
    for sequence in load_posed_sequences(data / "twoview"):
        contender, frames = TiercelContender(sequence.camera), sequence.read()
        errors += [try_start(contender, sequence, frames, at).error for at in sequence.starts]
    score = InitializationScore.of(errors)
    assert len(errors) == 60
    assert score.right >= 54
    assert score.wrong <= 1
    assert score.median_direction_error <= 1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "reason"),
    [
        ("twoview/tum_fr1_rpy/img", Reason.PURE_ROTATION),
        ("foreground/highway/input", Reason.STILL_CAMERA),
        ("foreground/HighwayI/input", Reason.STILL_CAMERA),
        ("foreground/canoe/input", Reason.STILL_CAMERA),
    ],
)
def test_real_cameras_that_go_nowhere_get_no_map_and_the_right_reason(data, folder, reason):
    calibration = (data / folder).parent / "camera.yaml"
    known = calibration.exists()
    camera = Camera.from_yaml(calibration) if known else Camera.pinhole(320, 240, 300)
    initializer = MapInitializer(camera)
    with open_source(str(data / folder)) as source:
        frames = itertools.islice(source, 600)
        reasons = Counter(initializer.add(frame.image).reason for frame in frames)
    assert not reasons[Reason.INITIALIZED]
    assert reasons[reason] >= 0.7 * reasons.total()
