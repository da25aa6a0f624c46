"""How the image as a whole has moved: enough to say where a feature should be, to a few pixels."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.image import Image
from tiercel.initialization.corners import BORDER
from tiercel.initialization.rules import Floats

_ROUNDS = 4
_STIFFNESS = np.diag([1e-6] + [1e-3] * 2 + [1e-2] * 3)  # keeps a fit to one corner of it tame
_MAX_MISFIT = 0.07  # of scale and roll together, between patches that are aligned by a shift
_MAX_SCALE = 1.5


def smooth_moves(places: Floats, known: NDArray[np.int64], moves: Floats, side: int) -> Floats:
    """The move at each of `places`, by a robust quadratic through the `moves` of those `known`.

    Quadratic terms are what a turning camera and a slanted plane add. `side` is the image's size.
    """
    terms = np.ones((6, len(places)))
    terms[1:3] = np.clip(places.T * (2 / side) - 1, -1.5, 1.5)
    terms[3:5], terms[5] = terms[1:3] ** 2, terms[1] * terms[2]
    fitted = terms[:, known]
    middle = len(moves) // 2
    errors = moves - np.partition(moves, middle, axis=0)[middle]
    for _ in range(_ROUNDS):
        squares = np.square(errors).sum(axis=1)
        width = 2 * np.partition(squares, middle)[middle] + 1
        weighted = fitted * np.square(width / (width + squares))
        # NumPy would wake BLAS's threads for this, and they then spin.
        factors = cv2.solve(weighted @ fitted.T + _STIFFNESS, weighted @ moves)[1]
        errors = moves - fitted.T @ factors
    return np.asarray(terms.T @ factors, np.float32)


class Likeness:
    """An image and places in it, rolled and scaled to look about as a later frame does."""

    def __init__(self, image: Image, places: Floats) -> None:
        self.image, self.places = self._original = image, places
        self._factor = 1 + 0j

    def follow(self, chosen: NDArray[np.int64], later: Floats) -> None:
        """`later` is where the `chosen` places are now. Warping waits until it matters."""
        image, places = self._original
        before, after = (each.view(np.complex64)[:, 0] for each in (places[chosen], later))
        before = before - before.mean()
        factor = complex(np.vdot(before, after)) / (float(np.vdot(before, before).real) + 1)
        if not 1 / _MAX_SCALE < abs(factor) < _MAX_SCALE:
            return
        if abs(factor / self._factor - 1) > _MAX_MISFIT:
            self._factor, (height, width) = factor, image.shape
            turn = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
            outline = np.array([(0, 0), (width, 0), (0, height), (width, height)]) @ turn.T
            shift = BORDER - outline.min(axis=0)
            size = [math.ceil(side) + BORDER for side in outline.max(axis=0) + shift]
            warped = cv2.warpAffine(image, np.column_stack([turn, shift]), size)
            self.image = np.asarray(warped, np.uint8)
            self.places = (places @ turn.T + shift).astype(np.float32)
