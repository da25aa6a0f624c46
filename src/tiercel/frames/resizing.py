"""`cv2.resize`, for every frame that is allowed."""

import cv2
import numpy as np

from tiercel.image import Image


def resized(image: Image, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> Image:
    if image.shape == (1, 1, 3):  # OpenCV 4.5 fails on it
        return np.tile(image, (size[1], size[0], 1))
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)
