"""What KCF and SiamRPN++ must both do."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import pytest

from tiercel.box import Box
from tiercel.errors import BoxError, ExecutorError, FrameError, TiercelError
from tiercel.evaluation.scene import RenderedScene
from tiercel.tracking.base import update_trackers
from tiercel.tracking.kcf import KcfTracker
from tiercel.tracking.siamrpn import SiamRpnTracker
from tracking.pictures import (
    BACKGROUND,
    FIRST,
    LOST,
    OCCLUDED,
    TRACKING,
    follow,
    grey,
    picture,
    states,
    walk,
)

TRACKERS = [pytest.param(KcfTracker, id="kcf"), pytest.param(SiamRpnTracker, id="siamrpn")]
BOTH = pytest.mark.parametrize("make", TRACKERS)
WITH_PUBLISHED = pytest.mark.parametrize(
    "make", [*TRACKERS, pytest.param(partial(KcfTracker, preset="published"), id="published")]
)


@WITH_PUBLISHED
def test_a_still_target_stays_put(make):
    rng, box = np.random.default_rng(0), Box(136.3, 96.7, 47.5, 48.2)
    frames = (cv2.add(picture(), rng.integers(0, 6, (240, 320, 3), np.uint8)) for _ in range(300))
    limit = 1 if make is SiamRpnTracker else 0.5  # the box creeps towards the network's own
    assert follow(make, frames, box)[-1].box == pytest.approx(tuple(box), abs=limit)


@WITH_PUBLISHED
@pytest.mark.parametrize("growth", [0.5, 2.5])
def test_the_box_grows_and_shrinks(make, growth):
    scales = np.geomspace(1, growth, 60)
    box = follow(make, (picture(wider=each, taller=each) for each in scales))[-1].box
    assert box[2:] == pytest.approx((48 * growth, 48 * growth), rel=0.08)


@BOTH
def test_the_box_changes_its_aspect_ratio(make):
    box = follow(make, (picture(wider=each) for each in np.geomspace(1, 1.6, 60)))[-1].box
    assert box[2:] == pytest.approx((48 * 1.6, 48), rel=0.1)


@BOTH
def test_a_hidden_target_is_occluded_then_lost_then_found_far_away(make):
    frames = [picture()] * 10 + [BACKGROUND] * 40 + [picture(50, 190)] * 40
    tracks = follow(make, frames, occluded_frames=30)
    assert [track.state for track in tracks[9:49]] == [OCCLUDED] * 30 + [LOST] * 10
    assert {track.box for track in tracks[9:49]} == {tracks[8].box}
    assert tracks[-1].state is TRACKING
    assert math.dist(tracks[-1].box.center, (50, 190)) < 2


@BOTH
def test_finds_the_robot_again_after_the_pillar(make):
    scene = RenderedScene()
    frames = [scene.render(index) for index in range(60, 180)]
    tracks = follow(make, (frame.image for frame in frames), frames[0].boxes[1])
    assert states(tracks[105 - 61 : 135 - 61]) == {OCCLUDED}
    assert states(tracks[-15:]) == {TRACKING}
    assert math.dist(tracks[-1].box.center, frames[-1].boxes[1].center) < 8


@BOTH
@pytest.mark.parametrize("velocity", [(1, 0), (-4, 0), (0, 3), (12, -3), (-5, -5)])
def test_a_target_that_leaves_is_lost_and_stays_lost(make, velocity):
    path = (160, 120) + np.arange(300)[:, None] * velocity
    gone = np.argmax((np.abs(path - (160, 120)) >= (184, 144)).any(axis=1))
    tracks = follow(make, (picture(*center) for center in path[: gone + 100]))
    assert states(tracks[: gone // 2]) == {TRACKING}
    assert states(tracks[gone + 9 :]) == {LOST}


@BOTH
def test_a_target_that_comes_back_is_found(make):
    path = [*range(160, 400, 5), *range(400, 200, -5)]
    tracks = follow(make, (picture(x) for x in path))
    assert LOST in states(tracks)
    assert tracks[-1].state is TRACKING
    assert math.dist(tracks[-1].box.center, (path[-1], 120)) < 4


@BOTH
@pytest.mark.parametrize(
    "box",
    [
        (150, 110, 2, 2),
        (150.5, 110.5, 1e-3, 1e-3),
        (0, 0, 320, 240),
        (-300, -300, 900, 900),
        (-24, 100, 48, 48),
        (300, 220, 40, 40),
        (10, 120, 300, 1),
    ],
)
def test_odd_boxes_are_ordinary_input(make, box):
    tracks = follow(make, [picture()] * 10, box)
    assert states(tracks) == {TRACKING}
    assert tracks[-1].box == pytest.approx(box, abs=0.5 + 0.01 * max(box[2:]))


@BOTH
@pytest.mark.parametrize("shape", [(1, 1), (1, 50, 3), (2, 2, 1), (240, 320, 3)])
def test_blank_and_tiny_frames_give_finite_results(make, shape):
    for track in follow(make, [np.zeros(shape, np.uint8)] * 5, (0, 0, 12, 12)):
        assert np.isfinite(track.box).all()
        assert 0 <= track.confidence <= 1


@BOTH
@pytest.mark.parametrize(
    ("box", "reason"),
    [((5, 5, 0, 9), "empty"), ((5, math.nan, 9, 9), "not finite"), ((400, 5, 9, 9), "outside")],
)
def test_a_bad_box_is_refused_and_the_track_goes_on(make, box, reason):
    frames, tracker = walk(3), make()
    tracker.start(frames[0], FIRST)
    with pytest.raises(BoxError, match=reason):
        tracker.start(frames[1], box)
    assert [tracker.update(frame) for frame in frames[1:]] == follow(make, frames)


@BOTH
def test_other_refusals(make):
    tracker = make()
    with pytest.raises(TiercelError, match="call start"):
        tracker.update(BACKGROUND)
    tracker.start(picture(), FIRST)
    for frame in BACKGROUND[:100], BACKGROUND.astype(float), BACKGROUND[:, :, :2], None:
        with pytest.raises(FrameError):
            tracker.update(frame)
    assert tracker.update(picture()).state is TRACKING
    with pytest.raises(ExecutorError, match="no kv260 executor"):
        make(executor="kv260")


@BOTH
def test_frames_may_change_between_colour_and_grey(make):
    tracks = follow(
        make, (grey(each) if step // 8 % 2 else each for step, each in enumerate(walk()))
    )
    assert states(tracks) == {TRACKING}
    assert tracks[-1].box == pytest.approx(tuple(follow(make, walk())[-1].box), abs=1.5)


@BOTH
def test_results_repeat_after_a_restart_on_views_and_on_threads(make):
    frames, tracker = walk(), make()
    wanted = follow(make, frames)
    tracker.start(BACKGROUND, (5, 5, 90, 30))
    tracker.start(frames[0], FIRST)
    assert [tracker.update(frame) for frame in frames[1:]] == wanted
    assert follow(make, (np.dstack([frame, frame])[:, :, :3] for frame in frames)) == wanted
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(follow, [make] * 4, [frames] * 4)) == [wanted] * 4


def test_settings_and_results_need_no_heavy_library():
    code = (
        "import sys, tiercel.tracking.settings, tiercel.tracking.track, tiercel.tracking.pursuit\n"
        "assert not {'numba', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_batch_gives_what_each_tracker_would_and_is_refused_whole():
    frames, makers = walk(4), [KcfTracker, SiamRpnTracker, partial(KcfTracker, preset="published")]
    trackers, other_size = [make() for make in makers], KcfTracker()
    for tracker in trackers:
        tracker.start(frames[0], FIRST)
    other_size.start(frames[0][:200], FIRST)
    for last, reason in (other_size, "began at"), (KcfTracker(), "start"), (trackers[0], "twice"):
        with pytest.raises(TiercelError, match=reason):
            update_trackers([*trackers, last], frames[3])
    rows = [update_trackers(trackers, frame) for frame in frames[1:]]
    assert list(map(list, zip(*rows, strict=True))) == [follow(make, frames) for make in makers]
    assert update_trackers([], frames[0]) == []
