from pathlib import Path

import pytest

from tiercel.errors import SettingError
from tiercel.pipeline.graph import GraphNode, read_graph
from tiercel.pipeline.hosting import host_arguments, hosted_nodes, separated

CONFIGS = Path(__file__).parents[2] / "config"


def node(name, namespace="", **parameters):
    return GraphNode(name.partition("_")[0], name, namespace, parameters)


def test_a_source_waits_for_each_process_that_reads_it():
    readers = [node("foreground"), node("tracker", image_topic="image")]
    others = [
        node("overlay"),
        node("foreground", "door"),
        node("tracker_side", image_topic="side"),
        node("initializer", autostart=False),
    ]
    assert separated([*readers, *others, node("source")])[-1].parameters == {
        "wait_for_subscribers": 2
    }
    for graph in ([*others, node("source")], [*readers, node("source", wait_for_subscribers=0)]):
        assert separated(graph) == graph


def test_nodes_on_the_kv260_must_share_a_process():
    with pytest.raises(SettingError, match=r"foreground and tracker and initializer.*one_process"):
        separated(read_graph(CONFIGS / "kv260.yaml"))
    assert separated(read_graph(CONFIGS / "kv260.yaml", changes={"executor": "kv260_sim"}))


def test_the_host_is_told_each_node_and_all_get_the_settings_of_the_process(tmp_path):
    nodes = [node("foreground_near", "door", history=9), node("tracker", threads=1)]
    hosted = hosted_nodes(host_arguments(nodes, tmp_path))
    assert [each for each, _ in hosted] == [node("foreground_near", "door"), node("tracker")]
    (first,) = read_graph(Path(hosted[0][1]), "foreground")
    assert first.parameters == {"autostart": True, "history": 9, "threads": 1}
    with pytest.raises(SettingError, match="share threads"):
        host_arguments([*nodes, node("overlay", threads=2)], tmp_path)


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["tracker", "/tracker"], "named twice"), (["traker"], "did you mean 'tracker'")],
)
def test_wrong_names_are_refused(names, cause):
    with pytest.raises(SettingError, match=cause):
        hosted_nodes(names)


@pytest.mark.parametrize("launched", ["scheduler", "tracker"])
def test_a_launch_files_model_reaches_only_its_own_kind_of_node(tmp_path, launched):
    (tmp_path / "site.yaml").write_text(
        "scheduler:\ntracker:\n  ros__parameters: {tracker: siamrpn}"
    )
    nodes = read_graph(tmp_path / "site.yaml", launched, {"model": "mine"})
    assert [each.kind for each in nodes if "model" in each.parameters] == [launched]
