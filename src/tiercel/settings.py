"""Settings declared once. ROS parameters, command options and the reference derive from them."""

import dataclasses
import difflib
import math
import numbers
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tiercel.errors import SettingError

T = TypeVar("T")
S = TypeVar("S", bound="Settings")

_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_ROS_NAME = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Declaration:
    """One setting's default, range and help. Its type is that of its default."""

    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[Any, ...] = ()
    live: bool = True

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        kind = _KIND_NAMES[type(self.default)]
        return kind if self.low is None else f"{kind} from {self.low:.10g} to {self.high:.10g}"

    def check(self, name: str, value: object) -> Any:
        """Return `value` in this setting's own type, or raise `SettingError`."""
        converted = self._convert(value)
        if converted is None or not self._in_range(converted):
            raise SettingError(f"{name} must be {self.allowed}, not {value!r}")
        return converted

    def _convert(self, value: object) -> Any:
        """Files and command lines give text, and ROS guesses types, so each form is accepted."""
        kind = type(self.default)
        if kind is bool:
            return _TRUTH.get(str(value).lower())
        if kind is str:
            text = _as_text(value)
            return text.lower() if text and self.choices else text
        if isinstance(value, bool) or not isinstance(value, numbers.Real | str):
            return None
        try:
            number = float(value)
        except (ValueError, OverflowError):
            return None
        if not math.isfinite(number) or (kind is int and not number.is_integer()):
            return None
        return kind(number)

    def _in_range(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return self.low is None or bool(self.low <= value <= self.high)


def _as_text(value: object) -> str | None:
    """A list such as [2, 3] reads as "2,3", and a list of lists as "1,2;3,4"."""
    if isinstance(value, str | os.PathLike | numbers.Real):
        return None if isinstance(value, bool) else str(value)
    if not isinstance(value, Sequence):
        return None
    parts = [text for item in value if (text := _as_text(item)) is not None]
    separator = ";" if any("," in part for part in parts) else ","
    return separator.join(parts) if len(parts) == len(value) else None


def setting(
    default: T,
    text: str,
    *,
    within: tuple[float, float] | None = None,
    choices: tuple[T, ...] = (),
    live: bool = True,
) -> T:
    """Declare a dataclass field. One that is not `live` is fixed while a node is configured."""
    low, high = within or (None, None)
    declaration = Declaration(default, text, low, high, choices, live)
    return dataclasses.field(default=default, metadata={"declaration": declaration})


def user_path(text: str | os.PathLike[str]) -> Path:
    """A path from a setting, where no shell has expanded `~`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - pathlib raises for an unknown user


def check_ros_name(name: str, value: str) -> None:
    if not _ROS_NAME.fullmatch(value):
        raise SettingError(f"{name} must be a ROS name such as /camera/image, not {value!r}")


def refuse_unknown(names: Iterable[str], known: Collection[str], what: str = "setting") -> None:
    """Raise for the first name that is not known, with the nearest one that is."""
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0.5)
            hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(known)}"
            raise SettingError(f"unknown {what} {name!r}: {hint}")


@dataclass(frozen=True)
class Settings:
    """Base of every settings class: an instance that exists is valid."""

    def __post_init__(self) -> None:
        for name, declaration in self.declarations().items():
            object.__setattr__(self, name, declaration.check(name, getattr(self, name)))

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {field.name: field.metadata["declaration"] for field in dataclasses.fields(cls)}

    @classmethod
    def pick(cls: type[S], values: Mapping[str, Any]) -> S:
        """Build from those of `values` that belong to this class."""
        return cls(**cls.own(values))

    @classmethod
    def own(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in cls.declarations() if name in values}

    def changed(self: S, **changes: Any) -> S:
        refuse_unknown(changes, self.declarations())
        return dataclasses.replace(self, **changes)
