import itertools
import multiprocessing
import time
import tracemalloc

import cv2
import numba
import numpy as np
import pytest

import tiercel
from foreground.clips import busy_clip
from tiercel.evaluation.foreground_bench import agreement
from tiercel.foreground import pixel_rule
from tiercel.foreground.mixture import frame_constants
from tiercel.frames.sources import open_source

PRECISIONS = pytest.mark.parametrize("precision", [32, 16])


@pytest.mark.parametrize("name", ["highway", "canoe", "HighwayI"])
def test_masks_equal_mog2s_on_real_footage(data, name):
    with open_source(str(data / "foreground" / name / "input")) as source:
        full, half = agreement(frame.image for frame in source)
    assert full >= 0.999
    assert half >= 0.99


@PRECISIONS
@pytest.mark.parametrize("shape", [(37, 53, 3), (37, 53), (32, 64, 3), (9, 1), (1, 15, 3)])
@pytest.mark.parametrize("rate", [-1, 0.02])
def test_masks_and_background_equal_mog2s_at_any_size(precision, shape, rate):
    peer, model = cv2.createBackgroundSubtractorMOG2(), tiercel.GaussianMixture(precision=precision)
    equal = [
        model.apply(frame, rate) == peer.apply(frame, None, rate) for frame in busy_clip(shape)
    ]
    assert np.mean(equal) >= (0.998 if precision == 32 else 0.99)
    error = np.abs(model.background().astype(int) - peer.getBackgroundImage())
    assert model.background().shape == shape
    assert np.mean(error <= 1) >= 0.99


@pytest.mark.parametrize(
    ("name", "setter", "value"),
    [
        ("history", "setHistory", 23),
        ("variance_threshold", "setVarThreshold", 3.0),
        ("match_threshold", "setVarThresholdGen", 2.0),
        ("background_ratio", "setBackgroundRatio", 0.47),
        ("initial_variance", "setVarInit", 2.0),
        ("min_variance", "setVarMin", 75.0),
        ("max_variance", "setVarMax", 4.0),
        ("detect_shadows", "setDetectShadows", False),
        ("shadow_threshold", "setShadowThreshold", 0.8),
        ("shadow_value", "setShadowValue", 50),
    ],
)
def test_each_setting_means_what_it_does_in_mog2(name, setter, value):
    peer = cv2.createBackgroundSubtractorMOG2()
    getattr(peer, setter)(value)
    changed, default = tiercel.GaussianMixture(**{name: value}), tiercel.GaussianMixture()
    wrong = moved = 0
    for frame in busy_clip((40, 48, 3)):
        expected = peer.apply(frame)
        wrong += np.count_nonzero(changed.apply(frame) != expected)
        moved += np.count_nonzero(default.apply(frame) != expected)
    assert wrong < 0.002 * 80 * 40 * 48
    assert moved > 3 * wrong


@pytest.mark.parametrize(("history", "slope"), [(500, 0.002), (5000, 0.0008), (500, -0.01)])
def test_16_bits_follow_a_slow_drift_as_32_do(history, slope):
    models = [tiercel.GaussianMixture(precision=bits, history=history) for bits in (32, 16)]
    rng = np.random.default_rng(1)
    for index in range(6000):
        frame = np.rint(200 + slope * index + rng.normal(0, 0.5, (4, 16))).astype(np.uint8)
        for model in models:
            model.apply(frame)
    full, half = (model.background().mean() for model in models)
    assert abs(full - 200) > 1.5
    assert half == pytest.approx(full, abs=0.25)


@PRECISIONS
def test_a_frozen_model_learns_nothing(precision):
    model = tiercel.GaussianMixture(precision=precision)
    for frame in busy_clip((20, 20, 3), 30):
        model.apply(frame)
    before = model.background()
    model.configure(learning_rate=0)
    white = np.full((20, 20, 3), 255, np.uint8)
    masks = [model.apply(white) for _ in range(200)]
    assert masks[0].mean() > 200
    assert np.array_equal(masks[0], masks[-1])
    assert np.array_equal(model.background(), before)


@pytest.mark.parametrize("restart", ["reset", "rate of 1", "size", "grey"])
def test_a_restart_forgets_the_old_scene(restart):
    model = tiercel.GaussianMixture()
    for frame in busy_clip((8, 8, 3), 20):
        model.apply(frame)
    frame = np.full({"size": (8, 9, 3), "grey": (8, 8)}.get(restart, (8, 8, 3)), 7, np.uint8)
    if restart == "reset":
        model.reset()
    model.apply(frame, 1 if restart == "rate of 1" else None)
    assert np.array_equal(model.background(), frame)
    assert not model.apply(frame).any()


def test_threads_and_memory_layout_do_not_change_the_result():
    frames = list(busy_clip((301, 403, 3), 12))
    masks = []
    for threads, layout in ((1, np.copy), (3, np.asfortranarray)):
        tiercel.set_threads(threads)
        model = tiercel.GaussianMixture()
        masks.append([model.apply(layout(frame)) for frame in frames])
    tiercel.set_threads(0)
    assert np.array_equal(*masks)
    assert not np.array_equal(masks[0][-1], masks[0][-2])


def _foreground_of_a_large_frame():
    return int(tiercel.GaussianMixture().apply(np.zeros((480, 640, 3), np.uint8)).min())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_use_threads_too():
    assert _foreground_of_a_large_frame() == 255
    child = multiprocessing.get_context("fork").Process(target=_foreground_of_a_large_frame)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(("precision", "limit"), [(32, 105), (16, 55)])
def test_memory_is_bounded_and_does_not_grow(precision, limit):
    frames = list(busy_clip((240, 320, 3), 10))
    tiercel.GaussianMixture(precision=precision).apply(frames[0])
    tracemalloc.start()
    model = tiercel.GaussianMixture(precision=precision)
    for frame in itertools.islice(itertools.cycle(frames), 300):
        model.apply(frame)
    # On a busy machine, work that the pool has yet to discard holds a few masks for a moment.
    for _ in range(600):
        if (held := tracemalloc.get_traced_memory()[0]) <= limit * 240 * 320:
            break
        time.sleep(0.1)
    tracemalloc.stop()
    assert model.nbytes <= held <= limit * 240 * 320


def one_pixel_at_a_time(state, slots, frame, mask, constants):
    count = len(slots)
    for at in range(count):
        place = pixel_rule.Place(state, at, count + at, 5 * count, count, 3)
        pixel = np.float32(frame[at, 0]), np.float32(frame[at, 1]), np.float32(frame[at, 2])
        mask[at], slots[at] = pixel_rule.update(place, slots[at], pixel, constants)


@PRECISIONS
@pytest.mark.parametrize("build", [lambda function: function, numba.njit], ids=["python", "numba"])
def test_the_rule_also_runs_on_single_pixels_as_a_gpu_thread_would(precision, build):
    run, model = build(one_pixel_at_a_time), tiercel.GaussianMixture(precision=precision)
    state = np.zeros(25 * 60, np.float32 if precision == 32 else np.uint16)
    slots, mask = np.zeros(60, np.int64), np.zeros(60, np.uint8)
    equal = []
    for frame in busy_clip((5, 12, 3), 60):
        expected = model.apply(frame, 0.03)
        constants = frame_constants(model.settings, 0.03 if equal else 0.5, len(equal) + 1)
        run(state, slots, frame.reshape(-1, 3), mask, constants)
        equal.append(mask == expected.ravel())
    assert np.mean(equal) >= 0.999


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "NumPy array, not NoneType"),
        (np.zeros((4, 4), np.float32), "uint8, not float32"),
        (np.zeros((4, 4, 4), np.uint8), r"not \(4, 4, 4\)"),
        (np.zeros((0, 4), np.uint8), "empty"),
        (np.zeros((1, 8193), np.uint8), "over the limit of 8192"),
    ],
)
def test_a_bad_frame_is_refused_and_the_model_survives(frame, cause):
    model, good = tiercel.GaussianMixture(), np.full((4, 4), 90, np.uint8)
    model.apply(good)
    with pytest.raises(tiercel.FrameError, match=cause):
        model.apply(frame)
    assert not model.apply(good).any()
