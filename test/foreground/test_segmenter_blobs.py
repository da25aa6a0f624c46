"""The segmenter's own loops against OpenCV and NumPy."""

import cv2
import numpy as np
import pytest

from tiercel.foreground.blobs import FULL_EVIDENCE, BlobFinder, paint
from tiercel.foreground.key_view import KeyView
from tiercel.foreground.thumbnail import PATCH, WINDOW, Thumbnailer

PAD = 8


def random_evidence(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.choice([1, 2, 5, 31, 55, 56, 57, 64, 120, 121, 200], 2)
    field = cv2.GaussianBlur(rng.standard_normal((height, width)), (0, 0), rng.uniform(0.3, 6))
    field /= np.abs(field).max()
    solid = np.abs(field) < rng.uniform(0.1, 0.4) if seed % 2 else field > rng.uniform(-0.2, 0.4)
    return (solid * rng.choice([4, *[FULL_EVIDENCE] * 5], field.shape)).astype(np.uint8)


def expected_blobs(evidence, min_area):
    padded = np.pad(evidence, PAD)
    voted = cv2.boxFilter(padded, -1, (5, 5), normalize=False) > 25 * FULL_EVIDENCE / 2
    voted = np.pad(voted[PAD:-PAD, PAD:-PAD], PAD).astype(np.uint8)
    closed = cv2.morphologyEx(voted, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    _, blobs, sizes, _ = cv2.connectedComponentsWithStats(closed, connectivity=8)
    count, holes = cv2.connectedComponents(1 - closed, connectivity=4)
    for hole in set(range(1, count)) - {holes[0, 0]}:
        inside = holes == hole
        if 2 * inside.sum() <= sizes[blobs.flat[inside.argmax() - 1], cv2.CC_STAT_AREA]:
            closed[inside] = 1
    _, blobs, sizes, _ = cv2.connectedComponentsWithStats(closed[PAD:-PAD, PAD:-PAD])
    kept = [label for label in range(1, len(sizes)) if sizes[label, cv2.CC_STAT_AREA] >= min_area]
    extents = [[area, x, y, x + w, y + h] for x, y, w, h, area in sizes[kept].tolist()]
    return np.isin(blobs, kept) * np.uint8(255), extents


@pytest.mark.parametrize("seed", range(120))
def test_blobs_are_those_of_opencv(seed):
    evidence, min_area = random_evidence(seed), seed % 3 * 20
    finder = BlobFinder(*evidence.shape)
    finder.find(FULL_EVIDENCE - evidence, 0)  # nothing of an earlier frame may remain
    blobs = finder.find(evidence, min_area)
    mask, extents = expected_blobs(evidence, min_area)
    assert sorted(blobs.extents.tolist()) == sorted(extents)
    for border in (0, 1):
        painted = np.full_like(mask, 7)
        paint(*blobs, border, painted)
        assert np.array_equal(painted, cv2.dilate(mask, np.ones((2 * border + 1,) * 2, np.uint8)))


@pytest.mark.parametrize("width", [3, 12, 13, 56, 203])
def test_the_densest_stripes_fit_the_buffers(width):
    evidence = np.zeros((40, width), np.uint8)
    evidence[:, np.arange(width) % 10 < 3] = FULL_EVIDENCE
    blobs = BlobFinder(*evidence.shape).find(evidence, 0)
    assert sorted(blobs.extents.tolist()) == sorted(expected_blobs(evidence, 0)[1])


@pytest.mark.parametrize("shape", [(240, 320, 3), (243, 331), (1080, 1920, 3), (96, 128)])
def test_a_thumbnail_holds_blurred_cell_means(shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    shrink = Thumbnailer(shape)
    rows, columns = (side // shrink.cell for side in shape[:2])
    whole = frame[: rows * shrink.cell, : columns * shrink.cell]
    cells = whole.reshape(rows, shrink.cell, columns, -1).mean(axis=(1, 3))
    blurred = (cells[:-1, :-1] + cells[1:, :-1] + cells[:-1, 1:] + cells[1:, 1:]) / 4
    windows = np.lib.stride_tricks.sliding_window_view(blurred, (WINDOW, WINDOW))
    top, left = ((side - 1) % PATCH // 2 for side in windows.shape[:2])
    expected = windows[top::PATCH, left::PATCH].reshape(-1, WINDOW**2).T
    np.testing.assert_allclose(shrink(frame)[: WINDOW**2], expected, atol=1e-3)


@pytest.mark.parametrize(("pixels", "gain"), [(0, 1), (0, 0.5), (1, 1), (2, 1.2)])
def test_a_key_view_measures_shift_and_gain(pixels, gain):
    field = cv2.GaussianBlur(np.random.default_rng(0).random((240, 320)), (0, 0), 5)
    frame = cv2.normalize(field, None, 30, 200, cv2.NORM_MINMAX, cv2.CV_8U)
    shrink = Thumbnailer(frame.shape)
    moved = cv2.convertScaleAbs(np.roll(frame, pixels, axis=1), alpha=gain)
    view = KeyView(shrink(frame), shrink.columns).compare(shrink(moved))
    assert view.typical_shift * shrink.cell == pytest.approx(pixels, rel=0.3, abs=0.05)
    assert np.exp(view.brightening) == pytest.approx(gain, rel=0.01)
    assert view.relit == (gain != 1)
