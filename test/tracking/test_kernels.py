"""The compiled steps against plain NumPy."""

import numpy as np
import pytest

from tiercel.tracking import fhog
from tiercel.tracking.cpu import CpuTemplate
from tiercel.tracking.crop import Pixels, crop, pixel_grid
from tiercel.tracking.fourier import Fourier, hann
from tiercel.tracking.pose import Pose
from tiercel.tracking.steps import Layout

FRAME = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
VIEWS = {
    "colour": FRAME,
    "grey": FRAME[:, :, 0].copy(),
    "one channel": FRAME[:, :, 1],
    "cropped": FRAME[5:50, 7:60],
    "every other": FRAME[::2, ::2],
    "reversed": FRAME[::-1, ::-1, ::-1],
    "upside down": FRAME[::-1],
    "planar": FRAME.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "transposed": FRAME.transpose(1, 0, 2),
    "one row": FRAME[:1],
    "one pixel": FRAME[:1, :1],
}


def cropped(frame, pose, height=16, width=24, warps=((1, 1, 0),)):
    patches = np.zeros((3, len(warps), height, width), np.uint8)
    warps = np.array(warps, np.float32)
    crop(*Pixels.of(frame), tuple(map(float, pose)), warps, pixel_grid(height, width), patches)
    return patches


def bilinear(frame, pose, height=16, width=24):
    frame = np.broadcast_to(np.atleast_3d(frame), (*frame.shape[:2], 3)).astype(float)
    stride = 2 ** max(int(np.log2(min(pose.width / width, pose.height / height) / 2)), 0)
    frame = frame[::stride, ::stride]
    u, v = pixel_grid(height, width).reshape(2, height, width)
    place = (u * pose.width + 1j * v * pose.height) * np.exp(1j * pose.angle)
    x = np.clip((place.real + pose.x - 0.5) / stride, 0, frame.shape[1] - 1)
    y = np.clip((place.imag + pose.y - 0.5) / stride, 0, frame.shape[0] - 1)
    across = np.maximum(0, 1 - np.abs(x[..., None] - np.arange(frame.shape[1])))
    down = np.maximum(0, 1 - np.abs(y[..., None] - np.arange(frame.shape[0])))
    return np.einsum("ijy,yxc,ijx->cij", down, frame, across, optimize=True)


def features(patch, brightness):
    """FHOG of one (channel, row, column) patch."""
    patch = patch.astype(float)
    gradients = np.roll(patch, -1, 2) - np.roll(patch, 1, 2)
    gradients = gradients + 1j * (np.roll(patch, -1, 1) - np.roll(patch, 1, 1))
    strongest = (gradients.real**2 + gradients.imag**2).argmax(axis=0)
    gradient = np.take_along_axis(gradients, strongest[None], 0)[0, 2:-2, 2:-2]
    turn = np.angle(gradient[..., None] * np.exp(-2j * np.pi * np.arange(18) / 18))
    votes = np.abs(gradient)[..., None] * np.maximum(0, 1 - np.abs(turn) * 9 / np.pi)
    down, across = (
        np.maximum(0, 1 - np.abs((np.arange(2, n - 2) - 1.5) / 4 - np.arange(n // 4)[:, None]))
        for n in patch.shape[1:]
    )
    signed = np.einsum("ry,yxb,cx->rcb", down, votes, across, optimize=True)
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.pad((unsigned**2).sum(axis=2), 1)
    blocks = energy[1:, 1:] + energy[1:, :-1] + energy[:-1, 1:] + energy[:-1, :-1]
    blocks = np.sqrt(blocks + fhog.NOISE_ENERGY)[..., None]
    norms = np.array([blocks[:-1, :-1], blocks[:-1, 1:], blocks[1:, :-1], blocks[1:, 1:]])
    clipped = np.minimum(np.dstack([signed, unsigned]) / norms, 0.2)
    texture = clipped[..., :18].sum(axis=3).transpose(1, 2, 0) / np.sqrt(18)
    level = np.mean([patch[:, step::4, step::4] for step in range(4)], axis=(0, 1)) / 255 - 0.5
    return np.dstack([clipped.sum(axis=0) / 2, texture, level * brightness])


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "pose",
    [
        Pose(20.3, 15.6, 17, 9),
        Pose(70, 50, 90, 70, 0.4),
        Pose(-500, 900, 3, 3),
        Pose(40, 30.2, 220, 130),
    ],
)
def test_crop_is_bilinear_with_a_repeated_edge(view, pose):
    difference = cropped(VIEWS[view], pose)[:, 0] - bilinear(VIEWS[view], pose)
    assert np.abs(difference).max() < 0.52


@pytest.mark.parametrize("view", VIEWS)
def test_pixels_are_not_copied(view):
    frame = VIEWS[view]
    assert np.may_share_memory(Pixels.of(frame).data, frame)
    assert frame.flags.writeable


@pytest.mark.parametrize(
    "layout",
    [
        Layout(8, 10, brightness=0.5),
        Layout(7, 9),
        Layout(3, 5, tuple((1.1**step, 0.9**step, 0.1 * step) for step in range(-2, 3)), 0, 0.7),
    ],
)
def test_templates_correlate_and_blend_fhog_spectra(layout):
    template, warps = CpuTemplate(layout), layout.warps or ((1, 1, 0),)
    rng = np.random.default_rng(1)
    taper = rng.random((layout.rows, layout.columns), np.float32)

    def spectrum(pose):
        patches = cropped(FRAME, pose, 4 * layout.rows, 4 * layout.columns, warps).swapaxes(0, 1)
        cells = np.array([features(each, layout.brightness) for each in patches]) * taper[..., None]
        if layout.warps:
            cells, window = cells.reshape(len(warps), 1, -1), hann(len(warps))
            cells -= layout.centring * np.average(cells, axis=0, weights=window)
            return np.fft.rfft(cells * window[:, None, None], axis=0)
        return np.fft.rfft2(cells[0], axes=(0, 1))

    def assert_close(found, products):
        wanted = products.sum(axis=2)
        assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)

    learned = 0
    for pose, rate in (Pose(40.0, 30.0, 30.0, 20.0), 1.0), (Pose(42.0, 31.0, 30.0, 20.0), 0.3):
        sample = spectrum(pose)
        cross, power = template.sample(Pixels.of(FRAME), pose, taper)
        assert_close(power, np.abs(sample) ** 2)
        if rate < 1:
            assert_close(cross, sample * learned.conj())
        phase = np.exp(1j * rng.random(power.shape)).astype(np.complex64)
        learned = (1 - rate) * learned + rate * sample * phase[..., None]
        assert_close(template.learn(phase, rate), np.abs(learned) ** 2)


def test_colour_histograms_and_likelihood():
    template, pose = CpuTemplate(Layout(4, 6)), Pose(40.0, 30.0, 24.0, 16.0)
    template.sample(Pixels.of(FRAME // 4), pose, np.ones((4, 6), np.float32))
    blue, green, red = cropped(FRAME // 4, pose)[:, 0, 1::2, 1::2].astype(int) // 16
    bins = blue * 256 + green * 16 + red
    weights = np.random.default_rng(2).random((2, 4, 6), np.float32)
    counts = [np.bincount(bins.flat, np.kron(w, np.ones((2, 2))).flat, 4096) / 4 for w in weights]

    histograms = np.ones((2, 4096), np.float32)
    template.count_colours(weights, histograms, 0.25)
    np.testing.assert_allclose(histograms, 0.75 + 0.25 * np.array(counts), rtol=1e-5)
    likelihood = (histograms[0] / histograms.sum(axis=0))[bins].reshape(4, 2, 6, 2).mean((1, 3))
    np.testing.assert_allclose(template.colour_likelihood(histograms), likelihood, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 9), (12, 15), (13, 16)])
def test_fourier_matches_numpy(shape):
    plane, fourier = np.random.default_rng(3).random(shape, np.float32), Fourier(*shape)
    spectrum = fourier.forward(plane)
    np.testing.assert_allclose(spectrum, np.fft.rfft2(plane), atol=1e-4)
    assert fourier.energy(np.abs(spectrum) ** 2) == pytest.approx((plane**2).sum(), rel=1e-5)
    shifted = fourier.inverse(spectrum * fourier.phase(2.0, -3.0))
    np.testing.assert_allclose(shifted, np.roll(plane, (-2, 3), (0, 1)), atol=1e-4)
