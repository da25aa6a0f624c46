"""The segmenter on the rendered room and on real footage, and the measure itself."""

import cv2
import numpy as np
import pytest

from tiercel.errors import SourceError
from tiercel.evaluation.foreground_accuracy import LEAD_IN, f_measure, load_sequences
from tiercel.evaluation.scene import RenderedScene
from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.segmenter import ForegroundSegmenter


def read_folder(folder, count):
    return (cv2.imread(str(path)) for path in sorted(folder.iterdir())[:count])


def test_the_measure_counts_only_scored_frames_and_labels(tmp_path):
    truth = np.array([[255, 255, 255, 0, 50, 170, 85]], np.uint8)
    found = np.array([[255, 255, 127, 0, 255, 255, 255]], np.uint8)
    root = tmp_path / "baseline" / "road"
    for folder, prefix in (("input", "in"), ("groundtruth", "gt")):
        (root / folder).mkdir(parents=True)
        for number in range(1, LEAD_IN + 6):
            cv2.imwrite(str(root / folder / f"{prefix}{number:06}.png"), truth)
    (root / "temporalROI.txt").write_text(f"1 {LEAD_IN + 2}")
    (sequence,) = load_sequences(tmp_path)
    assert (sequence.name, list(sequence.truths)) == ("road", [LEAD_IN, LEAD_IN + 1])
    assert f_measure(sequence, lambda _: found) == pytest.approx(4 / 6)


def test_a_folder_without_sequences_is_refused(tmp_path):
    with pytest.raises(SourceError, match="no labelled sequence"):
        load_sequences(tmp_path)


def test_the_rendered_robots_are_found_without_shadows_until_the_camera_moves():
    scene, segmenter = RenderedScene(400, 300), ForegroundSegmenter()
    overlap = union = 0
    for index in range(scene.moves_from + 20):
        truth = scene.render(index)
        result, robots = segmenter.apply(truth.image), truth.mask == 255
        for x, y, width, height in np.array(result.boxes, int):
            assert robots[y : y + height, x : x + width].any()
        if 5 <= index < scene.moves_from:
            assert result.state is SceneState.STABLE
            overlap += np.count_nonzero(robots & (result.mask > 0))
            union += np.count_nonzero(robots | (result.mask > 0))
        elif index >= scene.moves_from + 6:
            assert result.state is SceneState.CAMERA_MOVING
    assert overlap / union > 0.9


def test_real_footage_stays_stable_and_meets_the_accuracy_target(data):
    scores = []
    for sequence in load_sequences(data / "foreground"):
        segmenter, states = ForegroundSegmenter(), []

        def segment(frame, segmenter=segmenter, states=states):
            result = segmenter.apply(frame)
            states.append(result.state)
            return result.mask

        scores.append(f_measure(sequence, segment))
        assert set(states[5:]) == {SceneState.STABLE}, sequence.name
    assert np.mean(scores) >= 0.85


def test_traffic_all_over_the_picture_is_not_camera_movement(data):
    segmenter = ForegroundSegmenter()
    for frame in read_folder(data / "foreground" / "HighwayI" / "input", 25):
        assert segmenter.apply(np.tile(frame, (4, 5, 1))).state is not SceneState.CAMERA_MOVING


@pytest.mark.parametrize("name", ["kitti_00", "new_tsukuba", "rpg_checkerboard", "tum_fr1_rpy"])
def test_a_real_moving_camera_publishes_no_boxes(data, name):
    segmenter = ForegroundSegmenter()
    results = [segmenter.apply(frame) for frame in read_folder(data / "twoview" / name / "img", 30)]
    assert not any(result.boxes for result in results)
    assert {result.state for result in results[5:]} == {SceneState.CAMERA_MOVING}
