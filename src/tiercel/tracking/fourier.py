"""Fourier transforms of one small real plane, as products with shared matrices."""

import functools

import numpy as np

from tiercel.tracking.steps import Floats, Layout, Spectrum


def offsets(size: int) -> Floats:
    """Each index as a signed distance from 0, round the circle."""
    return np.asarray((np.arange(size) + size // 2) % size - size // 2, np.float32)


def hann(size: int) -> Floats:
    return np.asarray(np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2, np.float32)


def _waves(size: int) -> Spectrum:
    turns = np.outer(np.arange(size), np.arange(size)) % size
    return np.asarray(np.exp(-2j * np.pi * np.arange(size) / size)[turns], np.complex64)


class Fourier:
    """Like `rfft2` and `irfft2`, with less overhead."""

    def __init__(self, rows: int, columns: int) -> None:
        half = columns // 2 + 1
        self.down = _waves(rows)
        self.across = np.ascontiguousarray(_waves(columns)[:, :half])
        # A frequency stands for its mirror image too, unless it is its own.
        mirrored = np.where(2 * np.arange(half) % columns, 2, 1) / (rows * columns)
        self.shares = mirrored.astype(np.float32)
        self._up = self.down.conj()
        self.back = np.ascontiguousarray((self.across * self.shares).view(np.float32).T)
        self._row_turns = (2j * np.pi / rows * offsets(rows)[:, None]).astype(np.complex64)
        self._column_turns = (2j * np.pi / columns * np.arange(half)).astype(np.complex64)

    def forward(self, plane: Floats) -> Spectrum:
        return self.down @ (plane @ self.across.view(np.float32)).view(np.complex64)

    def inverse(self, spectrum: Spectrum | Floats) -> Floats:
        return np.asarray((self._up @ spectrum).view(np.float32) @ self.back)

    def energy(self, power: Floats) -> float:
        """The sum of squares of a plane with that power spectrum."""
        return float((power @ self.shares).sum())

    def phase(self, down: float, across: float) -> Spectrum:
        """The factor that brings what lies at that offset to the origin."""
        return np.asarray(np.exp(self._row_turns * down) * np.exp(self._column_turns * across))


fourier = functools.lru_cache(maxsize=64)(Fourier)


@functools.lru_cache(maxsize=64)
def transform_matrices(layout: Layout) -> list[Floats]:
    """The transform of a filter's features along each of its axes, as a real matrix."""
    if layout.warps:
        taper = hann(count := len(layout.warps))
        tapered = taper[:, None] * (np.eye(count) - layout.centring * taper / taper.sum())
        matrices = [fourier(1, count).across.view(np.float32).T @ tapered]
    else:
        plane = fourier(layout.rows, layout.columns)
        times_i = np.array([[0, -1], [1, 0]])
        matrices = [
            np.concatenate([plane.across.real.T, plane.across.imag.T]),
            np.kron(plane.down.real, np.eye(2)) + np.kron(plane.down.imag, times_i),
        ]
    return [np.ascontiguousarray(matrix, np.float32) for matrix in matrices]
