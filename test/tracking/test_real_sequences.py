"""The default settings on real sequences."""

import math

import numpy as np
import pytest

from tiercel.evaluation.tracking_accuracy import load_tracking_sequences, score
from tiercel.frames.sources import open_source
from tiercel.tracking.kcf import KcfTracker
from tiercel.tracking.siamrpn import SiamRpnTracker
from tiercel.tracking.track import Track, TrackState


@pytest.fixture(
    scope="module", params=[KcfTracker, pytest.param(SiamRpnTracker, marks=pytest.mark.slow)]
)
def make(request):
    return request.param


@pytest.fixture(scope="module")
def runs(data, make):
    results = {}
    for sequence in load_tracking_sequences(data / "tracking"):
        tracker, first = make(), sequence.truth[0]
        with open_source(str(sequence.source)) as source:
            frames = iter(source)
            tracker.start(next(frames).image, first)
            tracks = [tracker.update(frame.image) for frame in frames]
        results[sequence.name] = [Track(first, 1, TrackState.TRACKING), *tracks], sequence.truth
    return results


@pytest.fixture(scope="module")
def scores(runs):
    return {name: score([t.box for t in tracks], truth) for name, (tracks, truth) in runs.items()}


def test_success_and_precision(scores, make):
    auc, precision = {KcfTracker: (0.57, 0.78), SiamRpnTracker: (0.68, 0.88)}[make]
    assert len(scores) == 16
    assert np.mean([each.auc for each in scores.values()]) >= auc
    assert np.mean([each.precision_at_20 for each in scores.values()]) >= precision


def test_precision_on_basketball_and_car_scale(scores):
    assert (scores["Basketball"].precision_at_20 + scores["CarScale"].precision_at_20) / 2 >= 0.85


def test_the_jogger_is_found_again_after_the_pole(runs):
    tracks, truth = runs["Jogging1"]
    assert {track.state for track in tracks[72:77]} == {TrackState.OCCLUDED}
    for track, (x, y, width, height) in zip(tracks[95:], truth[95:], strict=True):
        assert track.state is TrackState.TRACKING
        assert math.dist(track.box.center, (x + width / 2, y + height / 2)) < 20
