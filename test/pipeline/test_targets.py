import numpy as np
import pytest

import tiercel
from tiercel import Box, BoxError, TrackState
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.pipeline.node_settings import TargetSettings
from tiercel.pipeline.targets import LabelledBox, Targets
from tiercel.realtime.clock import StageClock

PERIOD = 40_000_000
LOOK = swaying_targets((80, 80), 40, 1, 1)[0][0][20:60, 20:60]


def box_at(index, row=0):
    return Box(10 + 3 * index, 20 + 100 * row, 40, 40)


def frame_at(index, rows=(0,)):
    """Squares that move 3 px a frame, which is 75 px a second, and leave on the right."""
    frame = np.full((200, 1000, 3), 90, np.uint8)
    for row in rows:
        x, y, width, height = box_at(index, row)
        frame[y : y + height, x : x + width] = LOOK[:: 1 - 2 * row]
    return frame[:, :320].copy()


def stamp(index):
    return (index + 1) * PERIOD


class Run:
    def __init__(self, rows=(0,), **settings):
        self.warnings, self.index, self.rows = [], -1, rows
        self.targets = Targets(TargetSettings(**settings), tiercel.KcfTracker, self.warnings.append)

    def advance(self, frames=1):
        for _ in range(frames):
            self.index += 1
            frame = frame_at(self.index, self.rows)
            reports = self.targets.update(frame, stamp(self.index), StageClock())
        return reports

    def offer(self, *boxes, label="", index=None):
        found = [LabelledBox(box, label) for box in boxes]
        self.targets.offer(found, stamp(self.index if index is None else index))


def test_initial_boxes_are_followed_with_their_velocity_and_restart_under_new_ids():
    run = Run((0, 1), initial_boxes="10,20,40,40; 10,120,40,40")
    reports = run.advance(20)
    assert [each.id for each in reports] == [1, 2]
    for row, report in enumerate(reports):
        assert report.track.box == pytest.approx(box_at(19, row), abs=2.5)
        assert report.velocity == pytest.approx((75, 0), abs=8)
    run.targets.reset()
    run.index = -1
    assert [each.id for each in run.advance()] == [3, 4]


def test_an_earlier_box_gives_the_track_that_starting_in_time_would_have():
    prompt, late = Run(), Run()
    prompt.advance(3)
    prompt.targets.start(box_at(2))
    late.advance(25)
    late.targets.start(box_at(2), stamp_ns=stamp(2) + 1000)
    assert late.advance() == prompt.advance(23)


def test_catching_up_is_spread_over_frames_and_ends():
    run = Run(history_frames=60)
    run.advance(50)
    for _ in range(3):
        run.targets.start(box_at(0), stamp_ns=stamp(0))
    assert run.advance() == []
    reports = run.advance(8)
    assert [each.track.box for each in reports] == [pytest.approx(box_at(58), abs=3)] * 3


def test_a_box_for_a_frame_to_come_waits_for_it():
    run = Run()
    run.targets.start(box_at(0))
    run.targets.start(box_at(4), stamp_ns=stamp(4))
    run.targets.start(Box(900, 0, 5, 5))
    assert [each.id for each in run.advance(4)] == [1]
    assert run.advance()[1].track.box == box_at(4)
    assert run.warnings == [
        "track 3 did not start: the box 900,0,5,5 lies wholly outside the 320x200 frame"
    ]


@pytest.mark.parametrize(
    ("box", "stamp_ns", "cause"),
    [
        (Box(1, 1, 0, 5), 0, "empty"),
        (Box(np.nan, 1, 5, 5), 0, "not finite"),
        (Box(400, 1, 5, 5), 0, "wholly outside"),
        (box_at(0), stamp(0), "0.36 s older .* history covers 0.16 s"),
        (box_at(0), stamp(1000), "after the newest"),
    ],
)
def test_a_bad_start_is_refused_with_the_reason(box, stamp_ns, cause):
    run = Run(history_frames=5)
    run.advance(10)
    with pytest.raises(BoxError, match=cause):
        run.targets.start(box, stamp_ns=stamp_ns)
    assert len(run.targets) == 0


def test_the_limit_holds_and_stopping_makes_room():
    run = Run((0, 1), max_targets=1)
    run.advance()
    first = run.targets.start(box_at(0))
    with pytest.raises(BoxError, match="max_targets"):
        run.targets.start(box_at(0, 1))
    run.offer(box_at(0, 1))
    assert len(run.advance()) == 1
    assert "max_targets" in run.warnings[0]
    with pytest.raises(BoxError, match="no track 9; the ids in use are: 1"):
        run.targets.stop(9)
    run.targets.stop(first)
    assert run.targets.start(box_at(1)) == 2


def test_late_noisy_and_split_offers_double_no_track():
    run, rng = Run((0, 1)), np.random.default_rng(0)
    run.advance(12)
    for _ in range(40):
        index = run.index - int(rng.integers(0, 12))
        boxes = [Box(*(box_at(index, row) + rng.uniform(-2, 2, 4))) for row in (0, 1, 0)]
        if len(run.targets):
            boxes += [boxes[0]._replace(width=12), boxes[0]._replace(height=140)]
        run.offer(*boxes[: 3 + int(rng.integers(0, 3))], label="foreground", index=index)
        reports = run.advance()
    assert [(each.id, each.label) for each in reports] == [(1, "foreground"), (2, "foreground")]
    assert reports[1].track.box == pytest.approx(box_at(run.index, 1), abs=5)


def test_an_offered_sliver_grows_but_a_persons_box_stays_as_drawn():
    run = Run((0, 1))
    run.advance()
    run.targets.start(box_at(0)._replace(width=20))
    run.offer(box_at(0, 1)._replace(width=20))
    run.advance()
    run.offer(box_at(1), box_at(1, 1))
    assert [each.track.box.width for each in run.advance()] == pytest.approx([20, 40], abs=3)


def test_a_detectors_other_class_within_a_box_is_its_own_target():
    run = Run()
    run.advance()
    run.offer(box_at(0), label="person")
    run.offer(box_at(0)._replace(width=15, height=15), label="bag")
    assert [each.label for each in run.advance()] == ["person", "bag"]


@pytest.mark.parametrize(("started", "offered"), [(24, 4), (4, 24)])
def test_boxes_from_different_frames_double_no_track(started, offered):
    run = Run()
    run.advance(25)
    run.targets.start(box_at(started), stamp_ns=stamp(started))
    run.offer(box_at(offered), index=offered)
    assert [[each.id for each in run.advance()] for _ in range(3)] == [[1]] * 3


def test_a_merged_or_nested_blob_spoils_no_settled_track():
    run = Run()
    run.advance()
    run.offer(box_at(0), box_at(0)._replace(width=15, height=15), label="foreground")
    run.advance(20)
    run.offer(box_at(20)._replace(width=150, height=120), label="foreground")
    (report,) = run.advance()
    assert report.track.box == pytest.approx(box_at(21), abs=3)


@pytest.mark.parametrize(
    ("label", "revived"), [("person", True), ("car", False), ("foreground", False)]
)
def test_only_its_own_class_restarts_a_hidden_track(label, revived):
    run = Run()
    run.advance()
    run.offer(box_at(0), label="person")
    run.advance(10)
    run.rows = ()
    assert run.advance()[0].track.state is TrackState.OCCLUDED
    run.offer(box_at(10)._replace(width=44, height=44), label=label)
    assert (run.advance()[0].track.box.width > 43) == revived


def test_an_offered_track_that_no_offer_confirms_ends():
    run = Run((0, 1), max_unconfirmed=5, initial_boxes="10,20,40,40")
    run.advance()
    run.offer(box_at(0, 1))
    assert len(run.advance(20)) == 2
    for expected in [[1, 2]] * 4 + [[1]]:
        run.offer(box_at(run.index))
        assert [each.id for each in run.advance()] == expected


def test_a_start_on_another_clock_is_given_up_with_the_reason():
    run = Run()
    run.targets.start(box_at(0), stamp_ns=10**18)
    assert (run.advance(), len(run.targets)) == ([], 0)
    assert "after the newest" in run.warnings[0]


def test_one_late_stamp_barely_moves_the_velocity():
    run = Run(initial_boxes="10,20,40,40")
    run.advance(25)
    run.index += 1
    run.targets.update(frame_at(run.index), stamp(2), StageClock())
    assert run.advance()[0].velocity[0] > 50


def test_a_target_that_leaves_is_lost_and_ends_after_the_timeout():
    run = Run(initial_boxes="10,20,40,40", lost_timeout=0.5)
    states = [[each.track.state for each in run.advance()] for _ in range(140)]
    assert states.count([TrackState.LOST]) == 12  # frames in 0.5 s
    assert states[-1] == []


def test_blobs_start_one_track_a_robot_and_the_hidden_one_keeps_its_id():
    scene, segmenter = RenderedScene(), tiercel.ForegroundSegmenter(min_area=100)
    targets, seen = Targets(TargetSettings(), tiercel.KcfTracker, pytest.fail), {}
    for index in range(190):
        truth = scene.render(index)
        reports = targets.update(truth.image, stamp(index), StageClock())
        blobs = segmenter.apply(truth.image).boxes
        targets.offer([LabelledBox(box, "foreground") for box in blobs], stamp(index))
        seen[index] = {each.id: each.track for each in reports}
    assert seen[120][1].state is not TrackState.TRACKING
    assert sorted(seen[189]) == [1, 2, 3]
    for identity, track in seen[189].items():
        assert track.state is TrackState.TRACKING
        assert track.box.center == pytest.approx(truth.boxes[identity].center, abs=15)
