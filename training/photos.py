"""Photographs and the objects in them, from annotations in COCO's format."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.errors import SourceError
from tiercel.image import Image

_LEAST_SIDE, _LEAST_AREA = 8, 400  # pixels
_LONGEST = 6  # times the shorter side


@dataclass(frozen=True)
class Instance:
    """One object in a photograph."""

    photo: Image
    box: Box
    outline: list[NDArray[np.float64]]  # polygons of (x, y); empty if only the box is known
    category: int

    @property
    def clarity(self) -> float:
        """From 0 to 1: low for an object that is tiny, in pieces or cut off by the frame."""
        x, y, width, height = self.box
        rows, columns = self.photo.shape[:2]
        cut_off = min(x, y, columns - x - width, rows - y - height) < 2
        areas = [cv2.contourArea(polygon.astype(np.float32)) for polygon in self.outline]
        filled = max(areas, default=0.3 * width * height) / (width * height)
        sharp = min(math.sqrt(width * height) / 50, 1)
        return min(0.05 + filled / 0.5, 1) ** 2 * sharp * (0.4 if cut_off else 1)


def read_instances(images: Path, annotations: Path) -> list[Instance]:
    """Every object that is large enough to track. Their photographs stay in memory."""
    try:
        listing = json.loads(annotations.read_bytes())
        names = {image["id"]: image["file_name"] for image in listing["images"]}
        found = defaultdict(list)
        for each in listing["annotations"]:
            box = Box(*map(float, each["bbox"]))
            if not each.get("iscrowd") and _trackable(box):
                polygons = each.get("segmentation")
                polygons = polygons if isinstance(polygons, list) else []
                outline = [np.array(polygon, float).reshape(-1, 2) for polygon in polygons]
                found[images / names[each["image_id"]]].append((box, outline, each["category_id"]))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SourceError(f"cannot read {annotations} as COCO annotations: {error!r}") from None
    instances = []
    for path, objects in found.items():
        photo = cv2.imread(str(path)) if path.is_file() else None
        if photo is None:
            raise SourceError(f"{annotations} lists {path}, which is missing or not an image")
        instances += [Instance(np.asarray(photo, np.uint8), *each) for each in objects]
    if not any(instance.outline for instance in instances):
        raise SourceError(f"{annotations} has no object of {_LEAST_AREA} pixels with a polygon")
    return instances


def _trackable(box: Box) -> bool:
    shorter, longer = sorted(box[2:])
    return (
        shorter >= _LEAST_SIDE and shorter * longer >= _LEAST_AREA and longer <= _LONGEST * shorter
    )
