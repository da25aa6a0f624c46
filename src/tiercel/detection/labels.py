"""Name a network's classes, and pick those that the user wants."""

import re

from tiercel.detection.coco import COCO_BY_ID, COCO_LABELS
from tiercel.detection.description import Description
from tiercel.detection.label_files import labels_in, read_labels
from tiercel.errors import SettingError
from tiercel.models.errors import ModelError
from tiercel.settings import refuse_unknown, user_path


def choose_labels(setting: str, description: Description, count: int | None) -> tuple[str, ...]:
    """The user's, or the model's own, or COCO's, or numbers; none if `count` is unknown too."""
    coco = COCO_BY_ID if count == len(COCO_BY_ID) else COCO_LABELS
    if setting.lower() == "coco":
        labels, source = coco, "COCO"
    elif setting:
        labels, source = read_labels(user_path(setting)), setting
    elif description.names is not None:
        try:
            labels, source = labels_in(description.names), "its own list"
        except SettingError as error:
            raise ModelError(f"its class names are unusable ({error}): set labels") from None
    else:
        return coco if count == len(coco) else tuple(map(str, range(count or 0)))
    count = count or description.class_count
    if count not in (None, len(labels)):
        raise ModelError(
            f"it has {count} classes, but {source} has {len(labels)} names: "
            "set labels to a file with one name a line for each class"
        )
    return labels


def class_numbers(setting: str, labels: tuple[str, ...]) -> list[int]:
    """The classes that `setting` lists. A label is matched before a number, in any case."""
    names = [_plain(label) for label in labels]
    numbers = []
    for wanted in filter(None, map(_plain, re.split("[,;]", setting))):
        if wanted in names:
            numbers += [number for number, name in enumerate(names) if name == wanted]
        elif re.fullmatch("[0-9]{1,6}", wanted):
            if labels and int(wanted) >= len(labels):
                raise SettingError(f"classes has {wanted}, but the last class is {len(labels) - 1}")
            numbers.append(int(wanted))
        elif labels:
            refuse_unknown([wanted], names, "class")
        else:
            raise SettingError(f"classes has {wanted!r}, but the model names none: set labels")
    return numbers


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").strip(" []\"'").lower().split())
