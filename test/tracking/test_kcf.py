import math
import tracemalloc
from functools import partial

import numpy as np
import pytest

from tiercel.box import Box
from tiercel.realtime.clock import StageClock
from tiercel.tracking import colours, crop, fhog, spectra
from tiercel.tracking.kcf import KcfTracker
from tracking.pictures import (
    BACKGROUND,
    FIRST,
    TRACKING,
    follow,
    grey,
    picture,
    states,
    texture,
    walk,
)

follow_kcf = partial(follow, KcfTracker)


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("convert", [np.asarray, grey])
def test_follows_to_a_fraction_of_a_cell(preset, convert):
    tracks = follow_kcf(map(convert, walk()), preset=preset)
    assert states(tracks) == {TRACKING}
    for step, track in enumerate(tracks, 1):
        assert (
            math.dist(track.box.center, (160 + 2.3 * step, 120 - 1.1 * step)) < 1.5
        )  # a cell is 5
        assert 0.5 < track.confidence <= 1


def test_follows_a_turning_target():
    tracks = follow_kcf(picture(angle=each) for each in np.linspace(0, math.pi, 60))
    assert states(tracks) == {TRACKING}
    assert tracks[-1].box == pytest.approx(tuple(FIRST), abs=3)


def test_a_large_still_target_with_fine_texture_stays_put():
    box = Box(300, 200, 600, 600)
    tracks = follow_kcf([texture(2, 1080, 1280, 0, 255)] * 30, box)
    assert {(track.box, track.confidence) for track in tracks} == {(box, 1)}


def test_warm_up_leaves_nothing_to_compile():
    KcfTracker().warm_up()
    fixed = np.broadcast_to(picture(), BACKGROUND.shape)
    for preset in "default", "published":
        follow_kcf([fixed, grey(fixed), fixed[::-1], BACKGROUND], preset=preset, learning_rate=1)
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
