import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from tiercel.box import Box
from tiercel.errors import BoxError, ExecutorError, FrameError, TiercelError
from tiercel.evaluation.scene import RenderedScene
from tiercel.realtime.clock import StageClock
from tiercel.tracking import colours, crop, fhog, spectra
from tiercel.tracking.kcf import KcfTracker
from tiercel.tracking.track import TrackState

TRACKING, OCCLUDED, LOST = TrackState


def texture(seed, height, width, low, high):
    coarse = np.random.default_rng(seed).integers(low, high, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


BACKGROUND = texture(0, 240, 320, 40, (220, 200, 140))
TARGET = texture(1, 48, 48, (0, 0, 60), (160, 255, 255))
FIRST = Box(136, 96, 48, 48)


def picture(x=160, y=120, wider=1.0, taller=1.0, angle=0.0):
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * (wider, taller)
    warp = np.column_stack([linear, (x - 0.5, y - 0.5) - linear @ (23.5, 23.5)])
    frame = BACKGROUND.copy()
    return cv2.warpAffine(TARGET, warp, (320, 240), frame, borderMode=cv2.BORDER_TRANSPARENT)


def grey(frame):
    return cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def follow(frames, box=FIRST, **changes):
    tracker, frames = KcfTracker(**changes), iter(frames)
    tracker.start(next(frames), box)
    return [tracker.update(frame) for frame in frames]


def states(tracks):
    return {track.state for track in tracks}


def walk(count=30):
    return [picture(160 + 2.3 * step, 120 - 1.1 * step) for step in range(count)]


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("convert", [np.asarray, grey])
def test_follows_to_a_fraction_of_a_cell(preset, convert):
    tracks = follow(map(convert, walk()), preset=preset)
    assert states(tracks) == {TRACKING}
    for step, track in enumerate(tracks, 1):
        assert (
            math.dist(track.box.center, (160 + 2.3 * step, 120 - 1.1 * step)) < 1.5
        )  # a cell is 5
        assert 0.5 < track.confidence <= 1


@pytest.mark.parametrize("preset", ["default", "published"])
def test_a_still_target_stays_put(preset):
    rng, box = np.random.default_rng(0), Box(136.3, 96.7, 47.5, 48.2)
    frames = (cv2.add(picture(), rng.integers(0, 6, (240, 320, 3), np.uint8)) for _ in range(300))
    assert follow(frames, box, preset=preset)[-1].box == pytest.approx(tuple(box), abs=0.5)


def test_a_large_still_target_with_fine_texture_stays_put():
    box = Box(300, 200, 600, 600)
    tracks = follow([texture(2, 1080, 1280, 0, 255)] * 30, box)
    assert {(track.box, track.confidence) for track in tracks} == {(box, 1)}


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("growth", [0.5, 2.5])
def test_the_box_grows_and_shrinks(preset, growth):
    scales = np.geomspace(1, growth, 60)
    box = follow((picture(wider=each, taller=each) for each in scales), preset=preset)[-1].box
    assert box[2:] == pytest.approx((48 * growth, 48 * growth), rel=0.08)


def test_the_box_changes_its_aspect_ratio():
    box = follow(picture(wider=each) for each in np.geomspace(1, 1.6, 60))[-1].box
    assert box[2:] == pytest.approx((48 * 1.6, 48), rel=0.1)


def test_follows_a_turning_target():
    tracks = follow(picture(angle=each) for each in np.linspace(0, math.pi, 60))
    assert states(tracks) == {TRACKING}
    assert tracks[-1].box == pytest.approx(tuple(FIRST), abs=3)


def test_a_hidden_target_is_occluded_then_lost_then_found_far_away():
    frames = [picture()] * 10 + [BACKGROUND] * 40 + [picture(50, 190)] * 40
    tracks = follow(frames, occluded_frames=30)
    assert [track.state for track in tracks[9:49]] == [OCCLUDED] * 30 + [LOST] * 10
    assert {track.box for track in tracks[9:49]} == {tracks[8].box}
    assert tracks[-1].state is TRACKING
    assert math.dist(tracks[-1].box.center, (50, 190)) < 2


def test_finds_the_robot_again_after_the_pillar():
    scene = RenderedScene()
    frames = [scene.render(index) for index in range(60, 180)]
    tracks = follow((frame.image for frame in frames), frames[0].boxes[1])
    assert states(tracks[105 - 61 : 135 - 61]) == {OCCLUDED}
    assert states(tracks[-15:]) == {TRACKING}
    assert math.dist(tracks[-1].box.center, frames[-1].boxes[1].center) < 8


@pytest.mark.parametrize("velocity", [(1, 0), (-4, 0), (0, 3), (12, -3), (-5, -5)])
def test_a_target_that_leaves_is_lost_and_stays_lost(velocity):
    path = (160, 120) + np.arange(300)[:, None] * velocity
    gone = np.argmax((np.abs(path - (160, 120)) >= (184, 144)).any(axis=1))
    tracks = follow(picture(*center) for center in path[: gone + 100])
    assert states(tracks[: gone // 2]) == {TRACKING}
    assert states(tracks[gone + 9 :]) == {LOST}


def test_a_target_that_comes_back_is_found():
    path = [*range(160, 400, 5), *range(400, 200, -5)]
    tracks = follow(picture(x) for x in path)
    assert LOST in states(tracks)
    assert tracks[-1].state is TRACKING
    assert math.dist(tracks[-1].box.center, (path[-1], 120)) < 4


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
def test_odd_boxes_are_ordinary_input(box):
    tracks = follow([picture()] * 10, box)
    assert states(tracks) == {TRACKING}
    assert tracks[-1].box == pytest.approx(box, abs=0.5 + 0.01 * max(box[2:]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 50, 3), (2, 2, 1), (240, 320, 3)])
def test_blank_and_tiny_frames_give_finite_results(shape):
    for track in follow([np.zeros(shape, np.uint8)] * 5, (0, 0, 12, 12)):
        assert np.isfinite(track.box).all()
        assert 0 <= track.confidence <= 1


@pytest.mark.parametrize(
    ("box", "reason"),
    [((5, 5, 0, 9), "empty"), ((5, math.nan, 9, 9), "not finite"), ((400, 5, 9, 9), "outside")],
)
def test_a_bad_box_is_refused_and_the_track_goes_on(box, reason):
    frames, tracker = walk(3), KcfTracker()
    tracker.start(frames[0], FIRST)
    with pytest.raises(BoxError, match=reason):
        tracker.start(frames[1], box)
    assert [tracker.update(frame) for frame in frames[1:]] == follow(frames)


def test_other_refusals():
    tracker = KcfTracker()
    with pytest.raises(TiercelError, match="call start"):
        tracker.update(BACKGROUND)
    tracker.start(picture(), FIRST)
    for frame in BACKGROUND[:100], BACKGROUND.astype(float), BACKGROUND[:, :, :2], None:
        with pytest.raises(FrameError):
            tracker.update(frame)
    assert tracker.update(picture()).state is TRACKING
    with pytest.raises(ExecutorError, match="no kv260 executor"):
        KcfTracker(executor="kv260")


def test_frames_may_change_between_colour_and_grey():
    tracks = follow(grey(each) if step // 8 % 2 else each for step, each in enumerate(walk()))
    assert states(tracks) == {TRACKING}
    assert tracks[-1].box == pytest.approx(tuple(follow(walk())[-1].box), abs=1.5)


def test_results_repeat_after_a_restart_on_views_and_on_threads():
    frames, tracker = walk(), KcfTracker()
    wanted = follow(frames)
    tracker.start(BACKGROUND, (5, 5, 90, 30))
    tracker.start(frames[0], FIRST)
    assert [tracker.update(frame) for frame in frames[1:]] == wanted
    assert follow(np.dstack([frame, frame])[:, :, :3] for frame in frames) == wanted
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(follow, [frames] * 4)) == [wanted] * 4


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("side", [10, 2000])
def test_memory_is_bounded_and_the_frame_is_not_copied(preset, side):
    frame = np.tile(BACKGROUND, (9, 12, 1))[:, :, ::-1]
    tracker = KcfTracker(preset=preset)
    tracker.warm_up()
    tracemalloc.start()
    tracker.start(frame, (100, 100, side, side))
    tracker.update(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / 2 < tracker.nbytes < peak < 2e6


def test_warm_up_leaves_nothing_to_compile():
    KcfTracker().warm_up()
    fixed = np.broadcast_to(picture(), BACKGROUND.shape)
    for preset in "default", "published":
        follow([fixed, grey(fixed), fixed[::-1], BACKGROUND], preset=preset, learning_rate=1)
    values = [each for module in (colours, crop, fhog, spectra) for each in vars(module).values()]
    assert {len(each.signatures) for each in values if hasattr(each, "signatures")} == {1}


def test_stages_are_timed():
    tracker, seen, hidden = KcfTracker(), StageClock(), StageClock()
    tracker.start(picture(), FIRST)
    tracker.update(picture(), seen)
    tracker.update(BACKGROUND)
    tracker.update(BACKGROUND, hidden)
    assert list(seen.stages_ms) == ["locate", "scale", "learn"]
    assert list(hidden.stages_ms) == ["search", "scale"]


def test_settings_and_results_need_no_heavy_library():
    code = (
        "import sys, tiercel.tracking.settings, tiercel.tracking.track, tiercel.tracking.pursuit\n"
        "assert not {'numba', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
