"""Put a graph's nodes into processes: one each, or all into `perception`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tiercel.errors import SettingError
from tiercel.pipeline.graph import GraphNode, named_node
from tiercel.pipeline.node_settings import NODE_SETTINGS, IntakeSettings

HOST = "perception"  # the executable that runs several nodes

_HOSTED_BY_DEFAULT = ("foreground", "tracker", "initializer", "overlay")
_OF_THE_PROCESS = ("threads", "fifo_priority", "cpu_cores", "lock_memory")


def separated(nodes: Sequence[GraphNode]) -> list[GraphNode]:
    """For a process each. They start unevenly, so a source waits for all that read it."""
    if len(holders := [each for each in nodes if each.parameters.get("executor") == "kv260"]) > 1:
        raise SettingError(
            f"{' and '.join(each.name for each in holders)} all use the KV260, which one process "
            "owns: launch them with one_process:=true, or run them with --one-process"
        )

    def with_wait(source: GraphNode) -> GraphNode:
        readers = sum(_reads(each, source) for each in nodes)
        wait = {"wait_for_subscribers": readers} if readers else {}
        return replace(source, parameters=wait | source.parameters)

    return [with_wait(each) if each.kind == "source" else each for each in nodes]


def _reads(node: GraphNode, source: GraphNode) -> bool:
    """From its start: an overlay subscribes only while it is watched."""
    if IntakeSettings not in NODE_SETTINGS[node.kind] or node.kind == "overlay":
        return False
    intake = IntakeSettings.pick(node.parameters)
    same = (node.namespace, intake.image_topic) == (source.namespace, "image")
    return same and intake.image_transport == "raw" and node.parameters.get("autostart", True)


def host_arguments(nodes: Sequence[GraphNode], folder: Path) -> list[str]:
    """What tells `perception` to run these nodes. Their parameter files go into `folder`."""
    shared: dict[str, object] = {}
    for node in nodes:
        for name in node.parameters.keys() & _OF_THE_PROCESS:
            if shared.setdefault(name, node.parameters[name]) != node.parameters[name]:
                raise SettingError(f"nodes in one process share {name}: give it once, under `/**`")
    nodes = [replace(node, parameters=node.parameters | shared) for node in nodes]
    return [f"{node.full_name}={node.write_parameters(folder)}" for node in nodes]


def hosted_nodes(arguments: Sequence[str]) -> list[tuple[GraphNode, str]]:
    """The node and the parameter file, if any, of each `NAME` or `NAME=FILE`."""
    hosted = {}
    for argument in arguments or _HOSTED_BY_DEFAULT:
        name, _, parameters = argument.partition("=")
        node = named_node(name.strip("/"))
        if node.full_name in hosted:
            raise SettingError(f"{name} is named twice: give one a suffix, such as {name}_2")
        hosted[node.full_name] = node, parameters
    return list(hosted.values())
