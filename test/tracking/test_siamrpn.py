import math
import os
import shutil
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tiercel.box import Box
from tiercel.errors import SettingError
from tiercel.evaluation import tracking_costs
from tiercel.models.errors import ModelError
from tiercel.models.model_file import BUNDLED, TrackingConstants, read_model
from tiercel.realtime.clock import StageClock
from tiercel.tracking import patches
from tiercel.tracking.batch import Batch
from tiercel.tracking.cpu_filters import CpuFilters
from tiercel.tracking.crop import Pixels
from tiercel.tracking.searcher import CpuSearcher
from tiercel.tracking.settings import SiamRpnSettings
from tiercel.tracking.siamese_target import SiameseTarget
from tiercel.tracking.siamrpn import SiamRpnTracker
from tracking.pictures import BACKGROUND, FIRST, TRACKING, follow, grey, picture, states, walk

STAGES = ["preprocess", "backbone", "neck", "head", "postprocess"]
PYSOT = TrackingConstants(
    127, 255, 8, ((104, 32), (88, 40), (64, 64), (40, 80), (32, 96)), 0.05, 0.42, 0.38
)


def answering(cls, loc):
    """A network of the official shape that always gives the same maps."""
    return SimpleNamespace(
        constants=PYSOT, map_size=25, template=lambda _: {}, search=lambda *_: (cls, loc)
    )


def track_with(network, frames, **changes):
    settings = SiamRpnSettings(**changes)
    target = SiameseTarget(CpuFilters(), settings, CpuSearcher(network), Batch(frames[0]), FIRST)
    return [batch.run([target.update(batch)])[0] for batch in map(Batch, frames[1:])]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({}, 1.5),
        ({"arithmetic": "float"}, 1.5),
        ({"arithmetic": "dpu"}, 1.5),
        ({"fusion": False}, 6),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, grey])
def test_follows_in_each_arithmetic_and_without_fusion(changes, error, convert):
    tracks = follow(SiamRpnTracker, map(convert, walk(8)), **changes)
    assert states(tracks) == {TRACKING}
    for step, track in enumerate(tracks, 1):
        assert math.dist(track.box.center, (160 + 2.3 * step, 120 - 1.1 * step)) < error


def test_follows_a_jump_beyond_the_filters_window():
    track = follow(SiamRpnTracker, [picture()] * 5 + [picture(215)] * 2)[-1]
    assert track.state is TRACKING
    assert math.dist(track.box.center, (215, 120)) < 4


@pytest.mark.parametrize("seed", range(5))
def test_without_fusion_the_box_follows_pysots_rules(seed):
    rng = np.random.default_rng(seed)
    cls, loc = rng.normal(0, 2, (10, 25, 25)), rng.normal(0, 0.4, (20, 25, 25))

    def size(width, height):
        return math.sqrt((1.5 * width + 0.5 * height) * (0.5 * width + 1.5 * height))

    scale, hann, choices = 127 / size(48, 48), np.hanning(25), []
    for anchor, row, column in np.ndindex(5, 25, 25):
        (wide, tall), (dx, dy, dw, dh) = PYSOT.anchors[anchor], loc[anchor::5, row, column]
        background, target = np.exp(cls[anchor::5, row, column])
        width, height = wide * math.exp(dw), tall * math.exp(dh)
        change = math.exp(abs(math.log(size(width, height) / 127)) + abs(math.log(width / height)))
        merit = math.exp(-0.05 * (change - 1)) * target / (background + target)
        x, y = (dx * wide + 8 * (column - 12)) / scale, (dy * tall + 8 * (row - 12)) / scale
        width, height = (48 + 0.38 * merit * (side / scale - 48) for side in (width, height))
        box = 160 + x - width / 2, 120 + y - height / 2, width, height
        choices.append((0.58 * merit + 0.42 * hann[row] * hann[column], box))

    network = answering(cls.astype(np.float32), loc.astype(np.float32))
    (track,) = track_with(network, [picture()] * 2, fusion=False, min_confidence=0)
    assert track.box == pytest.approx(max(choices)[1], abs=1e-3)


@pytest.mark.parametrize("fusion", [True, False])
def test_a_network_that_is_always_sure_is_not_believed(fusion):
    cls, loc = np.zeros((10, 25, 25), np.float32), np.zeros((20, 25, 25), np.float32)
    cls[5:] = 10
    tracks = track_with(answering(cls, loc), [picture()] * 10 + [BACKGROUND] * 30, fusion=fusion)
    assert states(tracks[:9]) == {TRACKING}
    assert TRACKING not in states(tracks[9:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e30])
def test_wild_outputs_give_finite_results(value):
    network = answering(*(np.full((size, 25, 25), value, np.float32) for size in (10, 20)))
    for track in track_with(network, walk(5), min_confidence=0):
        assert np.isfinite(track.box).all()
        assert 0 <= track.confidence <= 1


@pytest.mark.parametrize("seed", range(20))
def test_patches_match_opencvs_warp_with_a_constant_border(seed):
    rng = np.random.default_rng(seed)
    frame = (BACKGROUND, grey(BACKGROUND), BACKGROUND[::-1, ::2, ::-1], BACKGROUND[:1, :2])[
        seed % 4
    ]
    center = rng.uniform(-0.1, 1.1, 2) * frame.shape[1::-1]
    spacing, fill = math.exp(rng.uniform(-2, 2)), rng.integers(0, 256, 3, np.uint8)
    backwards = np.column_stack([spacing * np.eye(2), center - 0.5 - 31 * spacing])
    wanted = cv2.warpAffine(
        np.ascontiguousarray(np.dstack([frame] * 3)[:, :, :3]),
        backwards,
        (63, 63),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=fill.tolist(),
    )
    patch = patches.resample(Pixels.of(frame), center, spacing, 63, fill)
    error = np.abs(patch.astype(int) - wanted)
    assert error.max() <= 8  # OpenCV rounds places to 1/32 of a pixel
    assert error.mean() < 1


def test_a_template_is_its_box_with_half_its_size_round_it():
    fill = patches.mean_colour(BACKGROUND)
    assert fill == pytest.approx(BACKGROUND.mean(axis=(0, 1)), abs=1.5)
    patch = patches.cut_patch(BACKGROUND, Box(0, 100, 32, 32), 64, 64, fill)
    assert (patch[:, :16] == fill).all()
    assert (patch[:, 16:] == BACKGROUND[84:148, :48]).all()


def test_trackers_share_a_network_until_its_file_changes(tmp_path):
    path = shutil.copy(BUNDLED, tmp_path / "model.tiercel")
    network = SiamRpnTracker(path).network
    assert SiamRpnTracker(settings=SiamRpnSettings(model=path), fusion=False).network is network
    assert SiamRpnTracker(path, arithmetic="float").network is not network
    os.truncate(path, 1000)
    with pytest.raises(ModelError, match="damaged"):
        SiamRpnTracker(path)


def test_a_missing_model_or_a_wrong_setting_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no such model file"):
        SiamRpnTracker(tmp_path / "absent")
    with pytest.raises(SettingError, match="arithmetic"):
        SiamRpnTracker(arithmetic="int4")


def test_the_bundled_model_is_small_and_whole():
    assert BUNDLED.stat().st_size <= 8e6
    assert read_model(BUNDLED).precisions == ["float", "int8", "dpu"]


def test_each_frame_runs_the_network_once_and_the_template_never(monkeypatch):
    tracker, calls = SiamRpnTracker(), []
    tracker.start(picture(), FIRST)
    search = tracker.network.search
    monkeypatch.setattr(tracker.network, "template", None)
    monkeypatch.setattr(tracker.network, "search", lambda *a: calls.append(1) or search(*a))
    clocks = [StageClock() for _ in range(3)]
    for frame, clock in zip([picture(), BACKGROUND, BACKGROUND], clocks, strict=True):
        tracker.update(frame, clock)
    assert len(calls) == 3
    assert [list(clock.stages_ms) for clock in clocks] == [STAGES, STAGES, ["search", *STAGES]]


@pytest.mark.parametrize("side", [10, 2000])
def test_the_frame_is_neither_copied_nor_padded(side):
    frame, tracker = np.tile(BACKGROUND, (9, 12, 1))[:, :, ::-1], SiamRpnTracker()
    tracker.warm_up()
    tracemalloc.start()
    tracker.start(frame, (-5, -5, side, side))
    tracker.update(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tracker.nbytes < peak < frame.size / 8


def test_tracking_needs_no_torch():
    code = (
        "import sys; from tiercel.tracking.siamrpn import SiamRpnTracker\n"
        "SiamRpnTracker().warm_up(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_benchmark_reports_each_stage_and_place():
    stages, places = tracking_costs.stages_and_places(8)
    assert [row[0] for row in stages.rows] == [*STAGES, "total"]
    assert [row[0] for row in places.rows] == ["centre", "edge", "corner"]


@pytest.mark.slow
def test_a_tracking_process_stays_under_300_mb():
    assert 30 < tracking_costs.memory().rows[0][1] < 300
