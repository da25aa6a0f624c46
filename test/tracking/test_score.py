import numpy as np
import pytest

from tiercel.errors import BoxError, SourceError
from tiercel.evaluation.tracking_accuracy import load_tracking_sequences, score

BOX = [10, 10, 40, 40]


def test_perfect_boxes_pass_all_but_the_last_threshold():
    boxes = np.random.default_rng(0).uniform(1, 99, (50, 4))
    assert score(boxes, boxes).auc == pytest.approx(20 / 21)
    assert score(boxes, boxes).precision.tolist() == [1] * 51


def test_a_shifted_box():
    result = score([[30, 10, 40, 40]], [BOX])  # an overlap of a third, 20 px away
    assert result.success.tolist() == [1] * 7 + [0] * 14
    assert (result.precision[19], result.precision_at_20) == (0, 1)


def test_absent_targets_are_not_scored_and_absent_boxes_miss():
    nothing = [np.nan] * 4
    assert score([BOX] * 3, [BOX, nothing, [0] * 4]).precision_at_20 == 1
    assert score([BOX, nothing], [BOX, BOX]).precision_at_20 == 0.5


@pytest.mark.parametrize("truth", [[BOX, BOX], [[0] * 4]])
def test_unusable_truth_is_refused(truth):
    with pytest.raises(BoxError, match="truth"):
        score([BOX], truth)


def test_loading(tmp_path):
    with pytest.raises(SourceError, match="no subfolder"):
        load_tracking_sequences(tmp_path)
    (tmp_path / "walk").mkdir()
    (tmp_path / "walk/groundtruth.txt").write_text("10,10,40,40\n")
    with pytest.raises(SourceError, match="neither"):
        load_tracking_sequences(tmp_path)
    (tmp_path / "walk/img").mkdir()
    [sequence] = load_tracking_sequences(tmp_path)
    assert (sequence.name, sequence.source.name, sequence.truth.tolist()) == ("walk", "img", [BOX])
