"""pysot's own outputs on made-up weights, by the recipe in that folder's README."""

import json
import math
import zlib

import numpy as np
import torch

NAMES = {
    "alexnet": "siamrpn_alex_dwxcorr",
    "mobilenetv2": "siamrpn_mobilev2_l234_dwxcorr",
    "resnet50": "siamrpn_r50_l234_dwxcorr",
    "resnet50_otb": "siamrpn_r50_l234_dwxcorr_otb",
}


def reference_state(data, variant):
    shapes = json.loads(_file(data, variant, "keys.json").read_text())
    return {
        key: torch.tensor(_value(key, shape), dtype=torch.float32) for key, shape in shapes.items()
    }


def reference_patches(variant):
    """The template and the search patch, as (3, side, side) uint8."""
    sides = 127, 287 if variant == "alexnet" else 255
    return [
        np.random.RandomState(seed).randint(0, 256, (3, side, side)).astype(np.uint8)
        for seed, side in enumerate(sides, 1)
    ]


def reference_error(data, variant, cls, loc):
    """The largest difference, as a share of the largest output."""
    with np.load(_file(data, variant, "outputs.npz")) as wanted:
        pairs = (cls, wanted["cls"][0]), (loc, wanted["loc"][0])
    assert all(found.shape == expected.shape for found, expected in pairs)
    return max(np.abs(found - expected).max() / np.abs(expected).max() for found, expected in pairs)


def _file(data, variant, suffix):
    return data.parent / "reference/pysot" / f"{NAMES[variant]}.{suffix}"


def _value(key, shape):
    z = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if len(shape) == 4:
        return z / math.sqrt(math.prod(shape[1:]))
    if key.endswith("running_var"):
        return 1 + 0.1 * np.abs(z)
    return key.endswith(".weight") + 0.1 * z
