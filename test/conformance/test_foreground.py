"""The mixture model on every executor, against OpenCV's MOG2 and the CPU."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import tiercel
from foreground.clips import busy_clip
from tiercel.executors.choice import KV260_EXECUTORS
from tiercel.executors.cuda_device import simulating


def agreements(model, others, frames):
    """With each of the others, in each frame."""
    masks = np.array([[each.apply(frame) for each in (model, *others)] for frame in frames])
    assert set(np.unique(masks[:, 0])) == {0, 127, 255}
    return np.mean(masks[:, 1:] == masks[:, :1], axis=(2, 3)).T


@pytest.mark.parametrize("precision", [32, 16])
@pytest.mark.parametrize("shape", [(5, 13, 3), (3, 23)])
def test_masks_and_background_are_mog2s(executor, precision, shape):
    if precision == 32 and executor in KV260_EXECUTORS:
        with pytest.raises(tiercel.SettingError, match="has 16 bits, not 32"):
            tiercel.GaussianMixture(executor=executor, precision=precision)
        precision = 0
    peer = cv2.createBackgroundSubtractorMOG2()
    model = tiercel.GaussianMixture(executor=executor, precision=precision)
    assert model.executor == ("cuda_sim" if executor == "cuda" and simulating() else executor)
    cpu = tiercel.GaussianMixture(executor="cpu", precision=model.precision)
    with_peer, with_cpu = agreements(model, [peer, cpu], busy_clip(shape, 30))
    assert with_peer.mean() >= 0.99
    assert with_cpu.mean() >= 0.99
    # Weights tie with the background ratio in frame 5, and integers break the tie their own way.
    untied = np.delete(with_cpu, 4) if executor in KV260_EXECUTORS else with_cpu
    assert untied.mean() >= 0.996
    error = np.abs(model.background().astype(int) - peer.getBackgroundImage())
    assert np.mean(error <= 1) >= 0.98


def test_the_default_precision_is_the_executors_best(executor):
    bits = 16 if executor in KV260_EXECUTORS else 32
    assert tiercel.GaussianMixture(executor=executor).precision == bits


def test_settings_reach_the_executor(executor):
    model = tiercel.GaussianMixture(executor=executor, learning_rate=0.01, shadow_value=50)
    scene, white = np.full((2, 3, 3), 200, np.uint8), np.full((2, 3, 3), 255, np.uint8)
    model.apply(scene)
    model.configure(learning_rate=0)
    assert (model.apply(scene - 60) == 50).all()
    model.configure(detect_shadows=False)
    assert (model.apply(scene - 60) == 255).all()
    assert all((model.apply(white) == 255).all() for _ in range(3))
    assert np.array_equal(model.background(), scene)


def test_a_reset_or_a_new_size_forgets_and_results_stay_valid(executor):
    model = tiercel.GaussianMixture(executor=executor)
    for frame in busy_clip((2, 9, 3), 6):
        model.apply(frame)
    model.reset()
    for level, shape in enumerate([(2, 9, 3), (1, 1, 3), (7, 1)], 7):
        frame = np.full(shape, level, np.uint8)
        first, background = model.apply(frame), model.background()
        assert not model.apply(frame).any()
        model.apply(frame + 100)
        assert first.all()
        assert np.array_equal(background, frame)


def test_models_on_different_threads_keep_their_own_state(executor):
    def masks(model, seed):
        return [model.apply(frame) for frame in busy_clip((3, 11, 3), 8, seed)]

    settings = [{"history": 3}, {"variance_threshold": 4.0, "precision": 16}]
    models = [tiercel.GaussianMixture(executor=executor, **each) for each in settings]
    with ThreadPoolExecutor(2) as pool:
        found = np.array(list(pool.map(masks, models, range(2))))
    alone = [tiercel.GaussianMixture(executor=executor, **each) for each in settings]
    assert np.array_equal(found, list(map(masks, alone, range(2))))


def test_the_segmenter_boxes_an_object(executor):
    segmenter = tiercel.ForegroundSegmenter(executor=executor, min_area=9)
    frame = np.random.default_rng(0).integers(60, 120, (19, 27, 3), np.uint8)
    assert any(segmenter.apply(frame).state.name == "STABLE" for _ in range(50))
    frame[5:12, 9:17] = 250
    (box,) = segmenter.apply(frame).boxes
    assert box == pytest.approx((9, 5, 8, 7), abs=1)


@pytest.mark.cuda
@pytest.mark.gpu
@pytest.mark.parametrize("precision", [32, 16])
@pytest.mark.parametrize(("shape", "length"), [((1081, 1919, 3), 12), ((97, 131, 3), 1500)])
def test_a_gpu_follows_the_cpu_on_large_frames_and_long_clips(precision, shape, length):
    cpu, gpu = (tiercel.GaussianMixture(executor=x, precision=precision) for x in ("cpu", "cuda"))
    assert agreements(gpu, [cpu], busy_clip(shape, length)).mean() >= 0.998
    assert np.mean(np.abs(cpu.background().astype(int) - gpu.background()) <= 1) >= 0.99
