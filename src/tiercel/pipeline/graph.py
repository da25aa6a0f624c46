"""Read which nodes to start from a ROS parameter file. Launch files and `tiercel run` share it."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from tiercel.errors import SettingError
from tiercel.frames.redaction import redact
from tiercel.pipeline.cameras.settings import channels_in
from tiercel.pipeline.node_settings import (
    NODE_SETTINGS,
    ROS_PARAMETERS,
    belongs_to_ros,
    declarations_of,
)
from tiercel.pipeline.qos_settings import check_qos_override, is_qos_override
from tiercel.settings import Declaration, refuse_unknown

_MAX_BYTES = 1 << 20
_MAX_ENTRIES = 10_000
_PARAMETERS = "ros__parameters"
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SWITCH = Declaration(False, "One of ROS's own switches")


@dataclass(frozen=True)
class GraphNode:
    """One node of the graph."""

    kind: str
    name: str
    namespace: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")

    def write_parameters(self, folder: Path) -> Path:
        """A new parameter file for this node alone. Unlike a command line, it is private."""
        # ROS refuses a file with no parameter, and every node has this one.
        parameters = {"autostart": True, **self.parameters}
        lines = [f"    {_for_ros(name)}: {_for_ros(value)}\n" for name, value in parameters.items()]
        with tempfile.NamedTemporaryFile("w", -1, "utf-8", dir=folder, delete=False) as file:
            file.write("/**:\n  ros__parameters:\n" + "".join(lines))
        return Path(file.name)


def _for_ros(value: object) -> str:
    """Text is quoted, or ROS would read a frame_id of y as true."""
    if not isinstance(value, str):
        return str(value)
    return yaml.safe_dump(value, default_style='"', width=_MAX_BYTES).strip()


def read_graph(
    path: Path, default_kind: str = "", changes: Mapping[str, Any] | None = None
) -> list[GraphNode]:
    """Each section starts a node, named `KIND` or `KIND_SUFFIX`; `/**` applies to all of them.

    A file with no section for `default_kind` gets one. `changes` outrank the file.
    """
    try:
        return _nodes(_sections(_entries(_parse(path))), default_kind, changes or {})
    except SettingError as error:
        raise SettingError(redact(f"{path}: {error}")) from None


def _parse(path: Path) -> yaml.MappingNode:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise SettingError("a configuration may be at most 1 MB")
        # Not loaded, only parsed: each value stays text until its setting gives it a type.
        document = yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise SettingError(error.strerror) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise SettingError(f"line {line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingError(f"this is not YAML text: {str(error).splitlines()[0]}") from None
    if not isinstance(document, yaml.MappingNode):
        raise SettingError(f"expected a node's name, with `{_PARAMETERS}:` under it")
    return document


def _entries(document: yaml.MappingNode) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every value, with the keys that lead to it."""
    pending: list[tuple[tuple[str, ...], yaml.Node]] = [((), document)]
    for _ in range(_MAX_ENTRIES):
        if not pending:
            return
        keys, node = pending.pop()
        if isinstance(node, yaml.MappingNode) and node.value:
            pending += [((*keys, str(key.value)), value) for key, value in reversed(node.value)]
        else:
            yield keys, _plain(node)
    raise SettingError(f"a configuration may have at most {_MAX_ENTRIES} entries")


def _plain(node: yaml.Node, depth: int = 0) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return "" if node.style is None and node.value in ("~", "null") else node.value
    if isinstance(node, yaml.SequenceNode) and depth < 2:
        return [_plain(item, depth + 1) for item in node.value]
    return None


def _sections(entries: Iterator[tuple[tuple[str, ...], Any]]) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {}
    for keys, value in entries:
        split = keys.index(_PARAMETERS) if _PARAMETERS in keys else len(keys)
        if split == 0 or (split == len(keys) and (value or len(keys) > 1)):
            raise SettingError(
                f"{' > '.join(keys)}: parameters belong under a node's name and then "
                f"`{_PARAMETERS}:`, with two underscores"
            )
        section = "/".join(key.strip("/") for key in keys[:split])
        parameters = sections.setdefault(section, {})
        if name := ".".join(keys[split + 1 :]):
            if name in parameters:
                raise SettingError(f"{section} sets {name} twice")
            parameters[name] = value
        elif value:
            raise SettingError(f"{section}: write each parameter as `name: value`, with the space")
    return sections


def _nodes(
    sections: dict[str, dict[str, Any]], default_kind: str, changes: Mapping[str, Any]
) -> list[GraphNode]:
    shared = sections.pop("**", {})
    for wildcard in [each for each in sections if each.startswith("**/")]:
        own, name = sections.pop(wildcard), wildcard.removeprefix("**/")
        matches = [each for each in sections if f"/{each}".endswith(f"/{name}")]
        sections.update({each: own | sections.get(each, {}) for each in matches or [name]})
    if default_kind and default_kind not in map(_kind, sections):
        sections[default_kind] = {}
    if not sections:
        raise SettingError(f"no node is named: add a section for {' or '.join(NODE_SETTINGS)}")
    nodes = [
        _node(section, shared, own, _meant_for(_kind(section), changes, default_kind))
        for section, own in sections.items()
    ]
    known = [name for kind in NODE_SETTINGS for name in declarations_of(kind)]
    refuse_unknown((name for name in shared if not belongs_to_ros(name)), known, "parameter")
    return nodes


def _meant_for(kind: str, changes: Mapping[str, Any], default_kind: str) -> Mapping[str, Any]:
    """A tracker's `model` is no detector's, nor the other way round."""
    if default_kind and (kind == "tracker") != (default_kind == "tracker"):
        return {key: value for key, value in changes.items() if key != "model"}
    return changes


def _kind(section: str) -> str:
    kind = section.rpartition("/")[2].partition("_")[0]
    refuse_unknown([kind], NODE_SETTINGS, "node")
    return kind


def named_node(path: str) -> GraphNode:
    """The node that a name such as `door/foreground_near` stands for."""
    kind = _kind(path)
    *namespace, name = path.split("/")
    if not all(map(_NAME.fullmatch, (*namespace, name))):
        raise SettingError(f"{path!r} is not a ROS name: use letters, digits and underscores")
    return GraphNode(kind, name, "/".join(namespace))


def _node(
    section: str, shared: dict[str, Any], own: dict[str, Any], changes: Mapping[str, Any]
) -> GraphNode:
    node = named_node(section)
    declarations = declarations_of(node.kind, own)

    def applicable(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: values[key] for key in values if key in declarations or belongs_to_ros(key)}

    parameters = {}
    for key, value in {**applicable(shared), **own, **applicable(changes)}.items():
        if is_qos_override(key):
            parameters[key] = check_qos_override(key, value)
        else:
            refuse_unknown([key], [*declarations, *ROS_PARAMETERS], f"{node.name} parameter")
            parameters[key] = declarations.get(key, _SWITCH).check(key, value)
    for group in NODE_SETTINGS[node.kind]:
        group.pick(parameters)
    channels_in(parameters)
    return replace(node, parameters=parameters)
