"""Batches of backbone features. The backbone is frozen and is most of the work, so each of its
results is used several times: a template in many scenes, a scene with several templates.
"""

import copy
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.optimization import fuse

from tiercel.image import Image
from tiercel.models.backbones import Backbone
from training.photos import Instance
from training.scenes import Scene, compose
from training.subjects import Subject

SEARCH_SIZE = 167  # smaller than in tracking, which a convolutional network does not notice
_SCENES, _NEW_SCENES, _NEW_SUBJECTS = 12, 6, 4  # in each batch
_KEPT_SCENES, _KEPT_SUBJECTS = 1500, 600
_PASTED = 2
_ABSENT_EVERY = 3  # scenes, of which one is also searched for a subject that is not in it
_GREY_CHANCE, _SAME_CATEGORY_CHANCE = 0.12, 0.5
_NO_BOX = 0.0, 0.0, 0.0, 0.0


class Batch(NamedTuple):
    """Pairs of a template and one of the scenes."""

    templates: list[Tensor]  # the backbone's levels, for each pair
    scenes: list[Tensor]  # the same, for each scene
    scene_of_pair: Tensor
    boxes: Tensor  # x, y, width and height in the scene; zeros for a subject that is absent


class _Known(NamedTuple):
    subject: Subject
    grey: bool
    levels: Sequence[Tensor]


class _Seen(NamedTuple):
    levels: Sequence[Tensor]
    targets: list[tuple[Sequence[Tensor], Sequence[float]]]  # a template's levels, and its box
    subjects: set[int]  # their identities


class Pairs:
    """Draws subjects and scenes from photographs."""

    def __init__(self, instances: Sequence[Instance], template_size: int, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.template_size = template_size
        self._instances = instances
        counts = Counter(each.category for each in instances)
        odds = np.array([each.clarity * counts[each.category] ** -0.15 for each in instances])
        self._odds = odds / odds.sum()

    def subject(self) -> Subject:
        instance = self._instances[self.rng.choice(len(self._odds), p=self._odds)]
        return Subject.of(self.rng, instance, self.template_size)

    def patches(self, search_size: int, count: int) -> Iterator[tuple[Image, Image]]:
        """Templates with their search images, to calibrate a quantiser."""
        for _ in range(count):
            subjects = [self.subject() for _ in range(1 + _PASTED)]
            grey = self.rng.random() < _GREY_CHANCE
            yield (
                subjects[0].template(self.rng, self.template_size, grey),
                compose(self.rng, subjects, search_size, grey).image,
            )


class Batches:
    """An endless supply."""

    def __init__(self, pairs: Pairs, backbone: Backbone) -> None:
        self._pairs, self._rng = pairs, pairs.rng
        self._backbone = fuse(copy.deepcopy(backbone).eval()).to(torch.bfloat16)
        self._backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._known: deque[_Known] = deque(maxlen=_KEPT_SUBJECTS)
        self._seen: deque[_Seen] = deque(maxlen=_KEPT_SCENES)
        self._add_subjects(4 * _NEW_SUBJECTS)

    def draw(self) -> Batch:
        self._add_subjects(_NEW_SUBJECTS)
        scenes = self._add_scenes()
        repeats = self._rng.integers(0, len(self._seen), _SCENES - _NEW_SCENES)
        scenes += [self._seen[index] for index in repeats]
        pairs = [(index, *target) for index, each in enumerate(scenes) for target in each.targets]
        for index in range(0, _SCENES, _ABSENT_EVERY):
            others = [each for each in self._known if id(each) not in scenes[index].subjects]
            pairs.append((index, self._any(others).levels, _NO_BOX))
        indices, templates, boxes = zip(*pairs, strict=True)
        return Batch(
            _stacked(templates),
            _stacked([scene.levels for scene in scenes]),
            torch.tensor(indices),
            torch.tensor(boxes, dtype=torch.float32),
        )

    def _add_subjects(self, count: int) -> None:
        subjects = [self._pairs.subject() for _ in range(count)]
        greys = (self._rng.random(count) < _GREY_CHANCE).tolist()
        size = self._pairs.template_size
        images = [
            each.template(self._rng, size, grey) for each, grey in zip(subjects, greys, strict=True)
        ]
        self._known.extend(map(_Known, subjects, greys, self._features(images)))

    def _add_scenes(self) -> list[_Seen]:
        casts = [self._cast() for _ in range(_NEW_SCENES)]
        scenes: list[Scene] = [
            compose(self._rng, [each.subject for each in cast], SEARCH_SIZE, cast[0].grey)
            for cast in casts
        ]
        features = self._features([scene.image for scene in scenes])
        seen = [
            _Seen(
                levels,
                [(each.levels, box or _NO_BOX) for each, box in zip(cast, boxes, strict=True)],
                set(map(id, cast)),
            )
            for cast, (_, boxes), levels in zip(casts, scenes, features, strict=True)
        ]
        self._seen.extend(seen)
        return seen

    def _cast(self) -> list[_Known]:
        """A subject and those to paste beside it, which are often of its own kind."""
        cast = [host := self._any(self._known)]
        for _ in range(_PASTED):
            taken = set(map(id, cast))
            free = [
                each
                for each in self._known
                if each.subject.separable and each.grey == host.grey and id(each) not in taken
            ]
            alike = [each for each in free if each.subject.category == cast[-1].subject.category]
            if free:
                kin = alike and self._rng.random() < _SAME_CATEGORY_CHANCE
                cast.append(self._any(alike if kin else free))
        return cast

    def _any(self, known: Sequence[_Known]) -> _Known:
        return known[self._rng.integers(len(known))]

    @torch.no_grad()
    def _features(self, images: Sequence[Image]) -> list[Sequence[Tensor]]:
        """The levels of each image, as (row, column, channel)."""
        batch = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).to(torch.bfloat16)
        levels = [level.permute(0, 2, 3, 1) for level in self._backbone(batch)]
        return list(zip(*levels, strict=True))


def _stacked(images: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.stack(level).permute(0, 3, 1, 2) for level in zip(*images, strict=True)]
