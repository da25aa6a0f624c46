"""Fourier transforms of one small real plane, as products with shared matrices."""

import functools

import numpy as np

from tiercel.tracking.steps import Floats, Spectrum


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
        self._shares = mirrored.astype(np.float32)
        self._up = self.down.conj()
        self._back = np.ascontiguousarray((self.across * self._shares).view(np.float32).T)
        self._row_turns = (2j * np.pi / rows * offsets(rows)[:, None]).astype(np.complex64)
        self._column_turns = (2j * np.pi / columns * np.arange(half)).astype(np.complex64)

    def forward(self, plane: Floats) -> Spectrum:
        return self.down @ (plane @ self.across.view(np.float32)).view(np.complex64)

    def inverse(self, spectrum: Spectrum | Floats) -> Floats:
        return np.asarray((self._up @ spectrum).view(np.float32) @ self._back)

    def energy(self, power: Floats) -> float:
        """The sum of squares of a plane with that power spectrum."""
        return float((power @ self._shares).sum())

    def phase(self, down: float, across: float) -> Spectrum:
        """The factor that brings what lies at that offset to the origin."""
        return np.asarray(np.exp(self._row_turns * down) * np.exp(self._column_turns * across))


fourier = functools.lru_cache(maxsize=64)(Fourier)
