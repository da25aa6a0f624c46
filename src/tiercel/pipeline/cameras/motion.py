"""Whether something moves in a channel, from a small mixture model."""

import math
import time

import cv2
import numpy as np

from tiercel.foreground.mixture import GaussianMixture
from tiercel.frames.frame import Frame
from tiercel.frames.resizing import resized

_LONGEST_SIDE = 128
_LEAST_PIXELS = 2  # after erosion, so about 1/40 of the frame's width across
_EROSION = np.ones((2, 2), np.uint8)
_CORE_SHARE = 0.02  # the most that one channel may take, should its frames be dear to decode
_EARLY = 0.75  # of the period: frames come with jitter


class MotionWatch:
    """Looks at up to `rate` frames a second."""

    def __init__(self, rate: float) -> None:
        self._period = _EARLY / rate if rate else math.inf
        self._next_look = -math.inf if rate else math.inf
        self._model = GaussianMixture(executor="cpu", detect_shadows=False, variance_threshold=25)
        self._size = 0, 0
        self._cost = 0.0

    @staticmethod
    def warm_up() -> None:
        MotionWatch(1).moves(Frame(np.zeros((96, _LONGEST_SIDE), np.uint8)), 0)

    def moves(self, frame: Frame, now: float) -> bool:
        if now < self._next_look:
            return False
        started = time.thread_time()
        view = frame.glance
        zoom = min(_LONGEST_SIDE / max(view.shape[:2]), 1)
        size = max(round(view.shape[1] * zoom), 1), max(round(view.shape[0] * zoom), 1)
        small = resized(view, size)
        grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) if small.ndim == 3 else small
        mask = self._model.apply(np.asarray(grey, np.uint8))
        known, self._size = size == self._size, size
        if known:  # the first look allocates
            self._cost += 0.2 * (time.thread_time() - started - self._cost)
        self._next_look = now + max(self._period, self._cost / _CORE_SHARE)
        return known and cv2.countNonZero(cv2.erode(mask, _EROSION)) >= _LEAST_PIXELS
