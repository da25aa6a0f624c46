"""The definitions of installed message types, for bags that any reader can open."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore


def type_name(message_type: Any) -> str:
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


def installed_types(names: Iterable[str]) -> Typestore:
    """These types, and all that they contain."""
    found: dict[str, Any] = {}
    pending = set(names)
    while pending:
        package, _, file = (name := pending.pop()).partition("/")
        text = Path(get_package_share_directory(package), f"{file}.msg").read_text("utf-8")
        found |= get_types_from_msg(text, name)
        for _, (form, detail) in found[name][1]:
            if form in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                form, detail = detail[0]  # noqa: PLW2901 - its elements decide
            if form == Nodetype.NAME and detail not in found:
                pending.add(detail)
    store = get_typestore(Stores.EMPTY)
    store.register(found)
    return store
