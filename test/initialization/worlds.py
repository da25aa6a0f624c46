"""Generated scenes with known poses: as matched rays, and as pictures through any lens."""

import functools
from dataclasses import replace

import cv2
import numpy as np

from tiercel.evaluation.initialization_accuracy import Pose, PoseError
from tiercel.frames.calibration import Camera
from tiercel.initialization.coverage import Coverage
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.motion import find_motion
from tiercel.initialization.settings import InitializerSettings
from tiercel.initialization.verdict import Judge

PINHOLE = Camera.pinhole(480, 360, 380)
LENSES = {
    "pinhole": PINHOLE,
    "plumb_bob": replace(PINHOLE, d=(-0.28, 0.07, 0.001, -0.001, 0.0)),
    "rational_polynomial": replace(
        PINHOLE, distortion_model="rational_polynomial", d=(0.3, 0.1, 0, 0, 0, 0.6, 0.1, 0.01)
    ),
    "equidistant": replace(
        Camera.pinhole(480, 360, 170), distortion_model="equidistant", d=(0.02, -0.005, 0.0, 0.0)
    ),
}
# Planes n . x = 1.
ROOM = ((0, 0, 1 / 6), (0, 1 / 1.3, 0), (0, -1 / 1.6, 0), (1 / 2.2, 0, 0), (-1 / 2.5, 0, 0))
WALL = ((0.08, -0.05, 1 / 3),)


def pose_of(turn, translation):
    return Pose(cv2.Rodrigues(np.array(turn, float))[0], np.array(translation, float))


def project(camera, points):
    """By OpenCV, which shares no code with the camera's own inverse."""
    matrix, zero = np.reshape(camera.k, (3, 3)), np.zeros(3)
    if camera.distortion_model == "equidistant":
        return cv2.fisheye.projectPoints(points[None], zero, zero, matrix, np.array(camera.d))[0][0]
    return cv2.projectPoints(points, zero, zero, matrix, np.array(camera.d or [0.0] * 4))[0][:, 0]


def matches(rng, pose, camera=PINHOLE, plane=None, outliers=0.0, noise=0.3, count=500):
    """Pixels (N, 2, 2) of points on a plane, or at all depths."""
    size = camera.width, camera.height
    first = rng.uniform(0, size, (count, 2))
    rays = camera.bearings(first)
    depths = rng.uniform(2, 8, count) if plane is None else 1 / (rays @ plane)
    moved = rays * depths[:, None] @ pose.rotation.T + pose.translation
    second = project(camera, moved)
    seen = (moved[:, 2] > 0) & (second >= 0).all(axis=1) & (second < size).all(axis=1)
    pixels = np.stack([first, second], axis=1)[seen]
    wrong = round(outliers * len(pixels))
    pixels[:wrong, 1] = rng.uniform(0, size, (wrong, 2))
    return (pixels + rng.normal(0, noise, pixels.shape)).astype(np.float32)


def solve(pixels, camera=PINHOLE, **changes):
    """The geometry alone: the verdict, and the motion if it got as far."""
    settings = InitializerSettings(**changes)
    judge = Judge(pixels, Coverage(pixels[:, 0]), settings)
    if verdict := judge.before_motion():
        return verdict, None
    rays = camera.bearings(pixels).reshape(-1, 2, 3).astype(np.float32)
    motion = find_motion(rays, judge.votes, camera.focal, settings, CpuSteps())
    return judge.of_motion(motion), motion


def error_of(motion, truth):
    return PoseError.between(Pose(motion.rotation, motion.direction), truth)


@functools.cache
def texture(seed=0, side=512):
    rng = np.random.default_rng(seed)
    layers = (cv2.resize(rng.normal(0, 32, (n, n)), (side, side)) for n in (16, 48, 128))
    return np.clip(128 + sum(layers), 0, 255).astype(np.uint8)


@functools.cache
def _rays(camera):
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1)
    return camera.bearings(pixels).reshape(camera.height, camera.width, 3).astype(np.float32)


def picture(pose, camera=PINHOLE, planes=ROOM, pattern=None):
    """What the camera sees from `pose`, in a world whose axes are the first view's."""
    pattern = texture() if pattern is None else pattern
    rays = _rays(camera) @ pose.rotation.astype(np.float32)
    centre = (-pose.translation @ pose.rotation).astype(np.float32)
    nearness = [rays @ (n / (1 - n @ centre)) for n in np.array(planes, np.float32)]
    x, y, z = np.moveaxis(centre + rays / np.max(nearness, axis=0).clip(0.02)[..., None], 2, 0) * 60
    places = x + 0.6 * z + 0.3 * y, y + 0.7 * z
    return cv2.remap(pattern, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def path(turn, translation, length):
    """Poses at a steady pace, from none."""
    return [pose_of(np.multiply(turn, at), np.multiply(translation, at)) for at in range(length)]
