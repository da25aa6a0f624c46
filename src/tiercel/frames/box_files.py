"""Boxes as text: one `x,y,width,height` a line, as tracking benchmarks keep them."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tiercel.box import Box
from tiercel.errors import BoxError

_MAX_BYTES = 64 << 20
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #N/A or #DIV/0!
_COLUMNS = (
    ("x", "left", "xmin", "x1"),
    ("y", "top", "ymin", "y1"),
    ("w", "width"),
    ("h", "height"),
)


def parse_box(text: str) -> Box:
    """Four numbers between commas, semicolons, tabs or spaces."""
    fields = _fields(text)
    if len(fields) != len(Box._fields) or not all(map(_NUMBER.fullmatch, fields)):
        raise BoxError(f"expected the 4 numbers x,y,width,height, not {text.strip()[:80]!r}")
    return Box(*map(float, fields))


def read_boxes(path: Path) -> NDArray[np.float64]:
    """One row for each frame; NaN where the target is absent. Titles and empty rows are ignored."""
    boxes: list[list[float]] = []
    order = [0, 1, 2, 3]
    for number, line in enumerate(_lines(path), 1):
        text = _COMMENT.sub("", line)
        fields = _fields(text)
        try:
            if (boxes and fields) or _is_data(fields):
                box = parse_box(text)
                boxes.append([box[column] for column in order])
            elif _is_header(fields):
                order = _column_order(fields)
        except BoxError as error:
            raise BoxError(f"{path}, line {number}: {error}") from None
    if not boxes:
        raise BoxError(f"{path} has no line of the form x,y,width,height")
    return np.array(boxes)


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise BoxError(f"{path} is over the limit of {_MAX_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise BoxError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise BoxError(f"{path} is not UTF-8 text: save it as that") from None


def _fields(line: str) -> list[str]:
    line = re.sub(r"[\"'\[\]]", "", line).strip(",;|\t \xa0")
    # Only round the whole line: round one number, they are a spreadsheet's minus sign.
    line = re.sub(r"^\(\s*([^()]*?)\s*\)$", r"\1", line)
    fields = re.split(r"\s*[,;|]\s*|\s+", line) if line else []
    wide = re.split(r"\s*[;|]\s*|\s+", line)
    if len(fields) > len(wide) == len(Box._fields):
        return [field.replace(",", ".") for field in wide]  # decimal commas
    return fields


def _is_data(fields: list[str]) -> bool:
    """A first row with a slip in it is an error, not a title: skipping it would shift every box."""
    return 2 * sum(bool(_NUMBER.fullmatch(each.strip("()"))) for each in fields) > len(fields)


def _is_header(fields: list[str]) -> bool:
    return sum(any(field.lower() in names for names in _COLUMNS) for field in fields) > 1


def _column_order(fields: list[str]) -> list[int]:
    lowered = [field.lower() for field in fields]
    order = [at for names in _COLUMNS for at, field in enumerate(lowered) if field in names]
    if sorted(order) != [0, 1, 2, 3] or len(fields) != len(order):
        raise BoxError(f"the columns must be x, y, width and height, not {', '.join(fields)}")
    return order
