"""The mixture through its driver and pynq, on the simulated core."""

import itertools

import numpy as np
import pytest

import tiercel
from foreground.clips import busy_clip
from tiercel.errors import DeviceError
from tiercel.executors import choice
from tiercel.executors.kv260 import board
from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.cores import MIXTURE
from tiercel.foreground import kv260
from tiercel.foreground.kv260_format import fixed_point
from tiercel.foreground.kv260_reference import reference_step
from tiercel.foreground.mixture import frame_constants
from tiercel.foreground.settings import MixtureSettings
from tiercel.frames.sources import open_source


def mixtures(**settings):
    return [tiercel.GaussianMixture(executor=name, **settings) for name in ("kv260_sim", "cpu")]


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 13, 3), (19, 11), (17, 15, 3)])
def test_frames_in_bands_give_the_references_masks_and_background(monkeypatch, shape):
    monkeypatch.setattr(kv260, "BAND", 64)
    model, channels = mixtures()[0], np.prod(shape[2:], dtype=int)
    state = np.zeros((shape[0] * shape[1], 2 + channels, 5), np.uint16)
    for count, frame in enumerate(busy_clip(shape, 7), 1):
        values = fixed_point(frame_constants(model.settings, 0.5 / count, count)) | {"fresh": 0}
        state, mask, background = reference_step(state, frame.reshape(-1, channels), values)
        assert np.array_equal(model.apply(frame), mask.reshape(shape[:2]))
        if count % 3 == 0:
            assert np.array_equal(model.background(), background.reshape(shape))
    assert state.nbytes < model.nbytes <= 2 * state.nbytes + 1600


@pytest.mark.parametrize("name", ["highway", "canoe", "HighwayI"])
def test_masks_equal_the_cpus_on_real_footage(data, name):
    models = mixtures()
    with open_source(str(data / "foreground" / name / "input")) as source:
        frames = [frame.image[::16, ::16].copy() for frame in itertools.islice(source, 150)]
    found, expected = (np.array([model.apply(frame) for frame in frames]) for model in models)
    assert set(np.unique(found[20:])) == {0, 127, 255}
    assert np.mean(found == expected) >= 0.998


@pytest.mark.parametrize(
    "setting",
    [
        {"history": 1},
        {"history": 23},
        {"learning_rate": 0.0001},
        {"learning_rate": 0.7},
        {"variance_threshold": 3.0},
        {"match_threshold": 2.0},
        {"background_ratio": 0.47},
        {"initial_variance": 2.0},
        {"min_variance": 75.0},
        {"max_variance": 4.0},
        {"detect_shadows": False},
        {"shadow_threshold": 0.8},
        {"shadow_value": 50},
    ],
    ids=str,
)
def test_each_setting_means_what_it_does_on_the_cpu(setting):
    models = [*mixtures(precision=16, **setting), tiercel.GaussianMixture(precision=16)]
    frames = list(busy_clip((8, 24, 3), 40))
    masks = np.array([[each.apply(frame) for frame in frames] for each in models])
    # In frame 5 weights tie with the background ratio, and the CPU's two precisions differ too.
    found, expected, default = np.delete(masks, 4, axis=1)
    assert np.mean(found != expected) <= 0.001 < np.mean(default != expected) / 2


def test_the_cores_arithmetic_follows_a_drift_of_less_than_a_step_a_frame():
    """On the reference, which is the quicker over so many frames."""
    history, slope = 5000, 0.0008
    model, rng = tiercel.GaussianMixture(executor="cpu", history=history), np.random.default_rng(1)
    state, settings = np.zeros((64, 3, 5), np.uint16), MixtureSettings()
    for count in range(1, 6001):
        frame = np.rint(200 + slope * count + rng.normal(0, 0.5, (64, 1))).astype(np.uint8)
        model.apply(frame)
        values = fixed_point(frame_constants(settings, 1 / min(2 * count, history), count))
        state, _, background = reference_step(state, frame, values | {"fresh": 0})
    assert model.background().mean() > 201.5
    assert background.mean() == pytest.approx(model.background().mean(), abs=0.25)


def test_32_bits_are_refused_and_the_model_is_kept():
    segmenter = tiercel.ForegroundSegmenter(executor="kv260_sim")
    frame = np.full((4, 4), 90, np.uint8)
    segmenter.apply(frame)
    with pytest.raises(tiercel.SettingError, match="set precision to 16"):
        segmenter.configure(precision=32)
    assert (segmenter.executor, segmenter.settings.precision) == ("kv260_sim", 16)
    assert np.array_equal(segmenter.background(), frame)


def test_auto_takes_a_board_unless_32_bits_are_asked_for(monkeypatch):
    assert tiercel.GaussianMixture().executor != "kv260_sim"
    monkeypatch.setattr(choice, "_passed_over", set())
    monkeypatch.setitem(choice._FINDERS, "kv260", lambda: None)
    monkeypatch.setitem(board._boards, "kv260", open_board("kv260_sim"))
    models = [tiercel.GaussianMixture(precision=bits) for bits in (0, 32)]
    assert [(each.executor, each.precision) for each in models] == [("kv260", 16), ("cpu", 32)]


def test_a_band_that_stalls_is_repeated_and_the_model_is_unharmed(monkeypatch, caplog):
    monkeypatch.setattr(kv260, "BAND", 64)
    frames, spared, stalled = list(busy_clip((12, 16, 3), 6)), mixtures()[0], mixtures()[0]
    expected = [spared.apply(frame) for frame in frames]
    sender = open_board("kv260_sim").overlay.device.slot(MIXTURE.address).dmas[0].sides[0]
    begin, jobs = sender.begin, itertools.count()
    monkeypatch.setattr(
        sender, "begin", lambda at, size: begin(at, 96 if next(jobs) == 7 else size)
    )
    assert np.array_equal([stalled.apply(frame) for frame in frames], expected)
    assert np.array_equal(stalled.background(), spared.background())
    assert "repeating its job" in caplog.text


@pytest.mark.parametrize("band", range(3))
def test_a_band_that_fails_for_good_keeps_what_it_had_learned(monkeypatch, band):
    monkeypatch.setattr(kv260, "BAND", 64)
    model, scene = mixtures()[0], np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    model.apply(scene)
    sender = open_board("kv260_sim").overlay.device.slot(MIXTURE.address).dmas[0].sides[0]
    begin, jobs = sender.begin, itertools.count()
    with monkeypatch.context() as patch:
        patch.setattr(
            sender, "begin", lambda at, size: begin(at, size if next(jobs) < band else 16)
        )
        with pytest.raises(DeviceError, match="stalled"):
            model.apply(scene)
    assert np.array_equal(model.background(), scene)


def test_the_state_is_never_flushed_or_invalidated(monkeypatch):
    model, frame = mixtures()[0], np.zeros((16, 16, 3), np.uint8)
    model.apply(frame)
    device, sizes = open_board("kv260_sim").overlay.device, []
    for name in ("flush", "invalidate"):
        monkeypatch.setattr(device, name, lambda *arguments: sizes.append(arguments[-1]))
    model.apply(frame)
    assert sorted(sizes) == [16 * 16, frame.size]
