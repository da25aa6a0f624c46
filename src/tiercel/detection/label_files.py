"""Read class names from text, YAML and JSON."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from tiercel.errors import SettingError

_MAX_BYTES = 4 << 20
_KEYS = ("names", "id2label")  # Ultralytics' data files, and transformers' configs
_STRUCTURED = re.compile(rf"^\s*[\[{{]|^({'|'.join(_KEYS)})\s*:|^\s*- ", re.MULTILINE)
_NUMBERED = re.compile(r"[\"']?(\d{1,9})(?:\.0)?[\"']?(?:\s*[:,;|=]\s*|[.)]?\s+)(.+)")
_NUMBER_CELL = re.compile(r"(^|[,;|\t])[\"' ]*\d[\d.E+]*[\"' ]*([,;|\t]|$)")
_NO_NAME = re.compile(r"[{}\[\]=]|:(\s|$)")
_TITLES = {"name", "names", "labels", "class", "classes", "class_name", "class name"}
_FILLING = " \t\xa0,;"  # what editors and spreadsheets leave around a name


def read_labels(path: Path) -> tuple[str, ...]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SettingError(f"it is over the limit of {_MAX_BYTES >> 20} MB")
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return labels_in(_structure(text) if _STRUCTURED.search(text) else _lines(text))
    except OSError as error:
        reason = error.strerror
    except UnicodeError:
        reason = "it is not UTF-8 text: save it as that"
    except (SettingError, yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
    raise SettingError(f"cannot read labels from {path}: {reason}")


def labels_in(names: object) -> tuple[str, ...]:
    """From a list of names, or a mapping from class numbers to them."""
    if isinstance(names, dict):
        names = _by_number(names.items())
    if not isinstance(names, list | tuple) or not names:
        raise SettingError("expected a list of names, or class numbers with their names")
    for number, name in enumerate(names):
        if not isinstance(name, str | int) or not str(name).strip():
            raise SettingError(f"class {number} has no name")
    return tuple(" ".join(str(name).split()) for name in names)


def _structure(text: str) -> object:
    try:
        content = json.loads(text)  # YAML forbids the tabs that JSON may be indented with
    except ValueError:
        content = yaml.load(text, yaml.BaseLoader)  # leaves names such as "no" and "007" as text
    if isinstance(content, dict):
        return next((content[key] for key in _KEYS if key in content), content)
    return content


def _lines(text: str) -> list[object]:
    lines = [line.strip(_FILLING) for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    # Some of the names may start with a number, but a list that starts with class 0 is numbered.
    if len(numbered) == len(lines):
        return _by_number((match[1], _unquoted(match[2])) for match in numbered)
    if any(int(match[1]) == 0 for match in numbered):
        odd = next(line for line in lines if not _NUMBERED.fullmatch(line))
        raise SettingError(f"other lines have a class number and a name, but {odd[:80]!r} does not")
    _refuse_other_formats(lines)
    for line in lines:
        if (cell := _NUMBER_CELL.search(line)) and cell[0] != line:
            raise SettingError(
                f"expected a name, or a class number and then one, not {line[:80]!r}"
            )
    return [_unquoted(line) for line in lines]


def _refuse_other_formats(lines: list[str]) -> None:
    """A network that returns a finished list shows no class count to catch these by."""
    advice = "give one name a line, or a YAML list under `names`"
    if odd := next(filter(_NO_NAME.search, lines), None):
        raise SettingError(f"{odd[:80]!r} is no name: {advice}")
    if len(lines) == 1 and re.search(r"[,;\t]", lines[0]):
        raise SettingError(f"its only line may be one name or several: {advice}")
    if len(lines) > 1 and all(line.endswith(f" {at}") for at, line in enumerate(lines)):
        raise SettingError(f"each line ends in its number, which may be part of its name: {advice}")
    if len(lines) > 1 and lines[0].strip("\"'").lower() in _TITLES:
        raise SettingError(f"its first line, {lines[0]!r}, may be a title or a name: {advice}")


def _unquoted(name: str) -> str:
    return name[1:-1] if name[0] == name[-1] and name[0] in "\"'" else name


def _by_number(pairs: Iterable[tuple[object, object]]) -> list[object]:
    listed = [(str(number).lstrip("0") or "0", name) for number, name in pairs]
    names = dict(listed)
    for number in map(str, range(len(listed))):
        if number not in names:
            raise SettingError(
                f"classes must be numbered from 0 to {len(listed) - 1}, but {number} is missing; "
                "names that start with a number go in a YAML list under `names`"
            )
    return [names[str(number)] for number in range(len(listed))]
