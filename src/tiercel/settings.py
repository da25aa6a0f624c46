"""Settings declared once. ROS parameters, command options and the reference derive from them."""

import dataclasses
import difflib
import math
import numbers
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from tiercel.errors import SettingError

T = TypeVar("T")
S = TypeVar("S", bound="Settings")

_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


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
        return kind if self.low is None else f"{kind} from {self.low:g} to {self.high:g}"

    def check(self, name: str, value: object) -> Any:
        """Return `value` in this setting's own type, or raise `SettingError`."""
        converted = self._convert(value)
        if converted is None or not self._in_range(converted):
            raise SettingError(f"{name} must be {self.allowed}, not {value!r}")
        return converted

    def _convert(self, value: object) -> Any:
        kind = type(self.default)
        if kind is bool or isinstance(value, bool):
            return value if type(value) is kind else None
        if kind is str:
            if not isinstance(value, str | os.PathLike):
                return None
            return str(value).lower() if self.choices else str(value)
        if not isinstance(value, numbers.Real | str):
            return None
        try:
            number = float(value)  # YAML 1.1 reads 1e-3 as text
        except (ValueError, OverflowError):
            return None
        if not math.isfinite(number) or (kind is int and not number.is_integer()):
            return None
        return kind(number)

    def _in_range(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return self.low is None or bool(self.low <= value <= self.high)


def setting(
    default: T,
    help: str,
    *,
    within: tuple[float, float] | None = None,
    choices: tuple[T, ...] = (),
    live: bool = True,
) -> T:
    """Declare a dataclass field. One that is not `live` is fixed while a node is configured."""
    low, high = within or (None, None)
    declaration = Declaration(default, help, low, high, choices, live)
    return cast(T, dataclasses.field(default=default, metadata={"declaration": declaration}))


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
        return cls(**{name: values[name] for name in cls.declarations() if name in values})

    def changed(self: S, **changes: Any) -> S:
        refuse_unknown(changes, self.declarations())
        return dataclasses.replace(self, **changes)
