"""A textured square on a textured ground, and a way to track it."""

import math

import cv2
import numpy as np

from tiercel.box import Box
from tiercel.tracking.track import TrackState

TRACKING, OCCLUDED, LOST = TrackState


def texture(seed, height, width, low, high):
    coarse = np.random.default_rng(seed).integers(low, high, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


BACKGROUND = texture(0, 240, 320, 40, (220, 200, 140))
TARGET = texture(1, 48, 48, (0, 0, 60), (160, 255, 255))
FIRST = Box(136.0, 96.0, 48.0, 48.0)


def picture(x=160, y=120, wider=1.0, taller=1.0, angle=0.0):
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * (wider, taller)
    warp = np.column_stack([linear, (x - 0.5, y - 0.5) - linear @ (23.5, 23.5)])
    frame = BACKGROUND.copy()
    return cv2.warpAffine(TARGET, warp, (320, 240), frame, borderMode=cv2.BORDER_TRANSPARENT)


def grey(frame):
    return cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def follow(make, frames, box=FIRST, **changes):
    tracker, frames = make(**changes), iter(frames)
    tracker.start(next(frames), box)
    return [tracker.update(frame) for frame in frames]


def states(tracks):
    return {track.state for track in tracks}


def walk(count=30):
    return [picture(160 + 2.3 * step, 120 - 1.1 * step) for step in range(count)]
