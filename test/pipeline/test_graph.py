import pytest

from tiercel.errors import SettingError
from tiercel.pipeline.graph import GraphNode, read_graph
from tiercel.ros.share import share_directory

CLEAN = """\
foreground:
  ros__parameters:
    history: 200
    learning_rate: 0.001
    lossless: true
"""
EXPECTED = {"history": 200, "learning_rate": 0.001, "lossless": True}


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments):
        path = tmp_path / "graph.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_graph(path, *arguments)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# title\n---\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("0.001", "1e-3").replace("true", "Yes").replace("200", '"0200"'),
        "/" + CLEAN,
        "/**/" + CLEAN,
        CLEAN.replace("foreground", "/**") + "foreground:\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, text):
    assert read(text) == [GraphNode("foreground", "foreground", "", EXPECTED)]


def test_namespaces_suffixes_and_precedence(read):
    text = """
/**:
  ros__parameters: {use_sim_time: true, history: 9, loop: true}
left:
  foreground_near:
    ros__parameters:
      history: 10
      executor: auto
      qos_overrides: {/left/image: {subscription: {depth: 3, reliability: reliable}}}
/left/source:
  ros__parameters: {input: 007, frame_id: no}
"""
    near, source = read(text, "foreground", {"executor": "cpu"})
    assert (near.kind, near.name, near.namespace) == ("foreground", "foreground_near", "left")
    assert near.parameters == {
        "use_sim_time": True,
        "history": 10,
        "executor": "cpu",
        "qos_overrides./left/image.subscription.depth": 3,
        "qos_overrides./left/image.subscription.reliability": "reliable",
    }
    assert source.parameters == {
        "use_sim_time": True,
        "loop": True,
        "input": "007",
        "frame_id": "no",
    }


def test_a_wildcard_section_applies_to_the_nodes_that_it_matches(read):
    (node,) = read("/**/" + CLEAN + "/door/foreground:\n  ros__parameters: {history: 5}")
    assert (node.namespace, node.parameters) == ("door", EXPECTED | {"history": 5})


def test_a_launch_file_gets_its_node_from_a_file_of_shared_parameters(read):
    assert read(CLEAN.replace("foreground", "/**"), "foreground")[0].parameters == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("history", "histroy"), "'histroy': did you mean 'history'"),
        (CLEAN.replace("history", "History"), "did you mean 'history'"),
        (CLEAN.replace("foreground", "forground"), "did you mean 'foreground'"),
        (CLEAN.replace("foreground", "foreground_a-b"), "not a ROS name"),
        (CLEAN.replace("ros__", "ros_"), "two underscores"),
        (CLEAN.replace("200", "0"), "history must be a whole number from 1"),
        (CLEAN.replace("200", ""), "history must be"),
        (CLEAN.replace("0.001", "0,001"), "not '0,001'"),
        (CLEAN + "    history: 3\n", "sets history twice"),
        (CLEAN + "    image_topic: /camera/image/\n", "image_topic must be a ROS name"),
        (CLEAN + "    qos_overrides./image.subscription.deadline: 0.05\n", "in nanoseconds"),
        (CLEAN + "    qos_overrides./image.subscription.reliabilty: reliable\n", "'reliability'"),
        (CLEAN + "    qos_overrides./image.subscription.reliability: best-effort\n", "best_effort"),
        (CLEAN + "    qos_overrides.image.subscription.depth: 1\n", "/FULL/TOPIC"),
        (CLEAN.replace("    history", "\thistory"), "line 3"),
        (CLEAN + "/**:\n  ros__parameters:\n    lop: true\n", "did you mean 'loop'"),
        (CLEAN.replace("foreground", "/**"), "no node is named"),
        ("foreground:\n  ros__parameters:\n    history:3\n", "with the space"),
        ("history: 3\n", "belong under a node's name"),
        ("", "expected a node's name"),
        (b"\xff\xd8\xff\xe0", "not YAML text"),
        ("a: &a {a: *a}", "at most"),
        pytest.param("#" * 2**21, "at most 1 MB", id="huge"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(SettingError, match=cause):
        read(text)


def test_no_message_repeats_a_password(read):
    with pytest.raises(SettingError, match="rate must be") as raised:
        read("source:\n  ros__parameters:\n    rate: rtsp://me:hunter2@camera/\n")
    assert "hunter2" not in str(raised.value)


def test_the_shipped_configs_are_valid():
    graphs = {path.stem: read_graph(path) for path in share_directory().glob("config/*.yaml")}
    assert [node.kind for node in graphs["track_foreground"]] == [
        "foreground",
        "tracker",
        "overlay",
    ]
    (node,) = read_graph(share_directory() / "config" / "foreground.yaml")
    assert (node.kind, node.parameters["executor"]) == ("foreground", "auto")
