"""Each kernel against a plain statement of what it computes."""

import cv2
import numpy as np
import pytest

from initialization.worlds import LENSES, texture
from tiercel.initialization.alignment import align
from tiercel.initialization.corners import BORDER, CornerFinder
from tiercel.initialization.features import FeatureFinder
from tiercel.initialization.working_view import WorkingView


def features_of(image, count=400):
    return FeatureFinder(*image.shape[::-1], count, 4).find(np.ascontiguousarray(image))


def distances(one, other):
    differing = np.ascontiguousarray(one.T[:, None] ^ other.T)
    return np.unpackbits(differing.view(np.uint8), axis=2).sum(axis=2, dtype=int)


@pytest.mark.parametrize("shape", [(33, 33), (70, 97), (120, 333), (200, 40)])
def test_corners_are_peaks_of_opencvs_fast(shape):
    image = np.ascontiguousarray(texture()[: shape[0], : shape[1]])
    x, y, scores = CornerFinder(*shape[::-1], 20_000, 6).find(image)
    # OpenCV's score is the largest threshold that must be exceeded, and so one less.
    theirs = {k.pt: k.response + 1 for k in cv2.FastFeatureDetector_create(5).detect(image)}
    ours = dict(zip(zip(x.tolist(), y.tolist(), strict=True), scores.tolist(), strict=True))
    for (u, v), score in theirs.items():
        inside = BORDER <= u < shape[1] - BORDER and BORDER <= v < shape[0] - BORDER
        if (u, v) in ours:
            assert inside
            assert ours[u, v] == score
    shared = len(ours.keys() & theirs.keys())  # OpenCV drops both of two equal neighbours
    assert shared >= 0.8 * len(ours)
    assert (
        shared >= 0.3 * len(theirs) * (1 - 2 * BORDER / shape[0]) * (1 - 2 * BORDER / shape[1]) - 1
    )


def test_a_faint_half_of_the_image_keeps_a_share_of_the_features():
    image = texture().copy()
    image[:, 256:] = 128 + (image[:, 256:] - 128.0) / 2
    x, _ = features_of(image, 500).pixels
    assert len(x) == 500
    assert np.all(np.diff(x) >= 0)
    assert np.mean(x > 256) > 0.25


def test_descriptors_survive_a_turn_and_tell_places_apart():
    image = texture()[:256, :256]
    turn = cv2.getRotationMatrix2D((128, 128), 50, 1)
    own, other = features_of(image), features_of(cv2.warpAffine(image, turn, (256, 256)))
    gaps = (own.pixels.T @ turn[:, :2].T + turn[:, 2])[:, None] - other.pixels.T
    same, table = np.linalg.norm(gaps, axis=2) < 1.5, distances(own.descriptors, other.descriptors)
    assert same.sum() > 100
    assert np.median(table[same]) < 40
    assert np.median(table[~same]) > 110


def test_alignment_finds_a_fraction_of_a_pixel_under_other_light():
    own, shift = features_of(texture()), np.array([1.3, -0.6])
    moved = cv2.warpAffine(own.image, np.column_stack([np.eye(2), shift]), own.image.shape)
    sources = np.ascontiguousarray(own.pixels.T, np.float32)
    places = sources.copy()
    places[:3] = (-50, 100), (100, 1e6), (np.nan, 100)
    found = align(own.image, sources, cv2.convertScaleAbs(moved, alpha=0.6, beta=30), places) > 0.95
    assert not found[:3].any()
    assert found.mean() > 0.9
    assert np.median(np.linalg.norm((places - sources - shift)[found], axis=1)) < 0.08
    assert np.mean(align(own.image, sources, texture(1), sources.copy()) > 0.95) < 0.02


@pytest.mark.parametrize("lens", LENSES)
def test_rays_of_a_reduced_view_are_the_cameras_own(lens):
    camera = LENSES[lens]
    view = WorkingView(camera, camera.width, camera.height, 0.05)
    pixels = np.random.default_rng(0).uniform(12, (228, 168), (200, 2)).astype(np.float32)
    assert view.scale == 2
    gaps = view.rays(pixels) - camera.bearings(2 * pixels + 0.5)
    assert np.linalg.norm(gaps, axis=1).max() * view.focal < 0.1
