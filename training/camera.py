"""Random changes of light, colour and sharpness, as between two frames of a video."""

import math

import cv2
import numpy as np

from tiercel.image import Image

_LUMA = np.array([0.114, 0.587, 0.299])


def relit(rng: np.random.Generator, image: Image, strength: float) -> Image:
    """With another exposure, contrast, saturation and white balance."""
    exposure, contrast, saturation = np.exp(strength * rng.normal(0, (0.3, 0.2, 0.25)))
    gains = exposure * np.exp(strength * rng.normal(0, 0.06, (3, 1)))
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    matrix = gains * np.hstack([contrast * mixing, np.full((3, 1), 110 * (1 - contrast))])
    return np.asarray(cv2.transform(image, matrix), np.uint8)


def degraded(rng: np.random.Generator, image: Image, chance: float) -> Image:
    """Blurred by motion, out of focus, noisy and compressed, each with that chance."""
    shaken, soft, noisy, compressed = rng.random(4) < chance
    result: cv2.typing.MatLike = image
    if shaken:
        result = cv2.filter2D(result, -1, _streak(rng))
    if soft:
        result = cv2.GaussianBlur(result, (0, 0), rng.uniform(0.5, 2.0))
    if noisy:
        level = int(rng.integers(3, 16))
        noise = rng.integers(-level, level + 1, image.shape, np.int16)
        result = cv2.add(result, noise, dtype=cv2.CV_8U)
    if compressed:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 70))]
        result = np.asarray(cv2.imdecode(cv2.imencode(".jpg", result, quality)[1], 1))
    return np.asarray(result, np.uint8)


def _streak(rng: np.random.Generator) -> cv2.typing.MatLike:
    reach, angle = int(rng.integers(1, 8)), rng.uniform(0, math.pi)
    x, y = round(reach * math.cos(angle)), round(reach * math.sin(angle))
    kernel = np.zeros((2 * abs(y) + 1, 2 * abs(x) + 1), np.float32)
    cv2.line(kernel, (abs(x) - x, abs(y) - y), (abs(x) + x, abs(y) + y), (1.0,))
    return np.asarray(kernel / kernel.sum())
