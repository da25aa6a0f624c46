import numpy as np


def busy_clip(shape, length=80, seed=0):
    """Noise, a flickering band, a moving object and its shadow."""
    rng = np.random.default_rng(seed)
    scene, other = rng.uniform(40, 230, (2, *shape))
    for index in range(length):
        frame = scene.copy()
        if rng.random() < 0.4:
            frame[: shape[0] // 4] = other[: shape[0] // 4]
        left = index * 2 % shape[1]
        frame[:, left : left + 4] = rng.uniform(0, 255, shape[2:])
        frame[:, left + 4 : left + 8] *= 0.7
        yield np.clip(frame + rng.normal(0, 2, shape), 0, 255).astype(np.uint8)
