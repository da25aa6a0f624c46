import contextlib
import dataclasses
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import pytest
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer

from replay.recordings import PERIOD_NS, START_NS, left_edge, picture, record
from tiercel import Camera, ForegroundSegmenter
from tiercel.cli.app import main
from tiercel.errors import FrameError
from tiercel.evaluation.comparison import Comparison
from tiercel.evaluation.initialization_bench import rendered_sequence
from tiercel.frames.video_writer import VideoWriter
from tiercel.pipeline.tolerances import Tolerances

pytest.importorskip("rclpy")

COMMAND = [sys.executable, "-m", "tiercel", "replay"]
FRAMES = range(45)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record(tmp_path_factory.mktemp("in") / "bag", FRAMES)


@pytest.fixture(scope="module")
def reference(bag):
    assert replay(bag, "--out", bag.parent / "reference") == 0
    return bag.parent / "reference"


def replay(*arguments):
    return main(["replay", *map(str, arguments)])


def messages(path):
    found = defaultdict(list)
    with AnyReader([Path(path)]) as reader:  # with no types but the bag's own
        for connection, _, data in reader.messages():
            found[connection.topic].append(reader.deserialize(data, connection.msgtype))
        assert sum(map(len, found.values())) == reader.message_count
    return found


def results(path):
    with AnyReader([Path(path)]) as reader:
        return [
            (connection.topic, recorded, bytes(data))
            for connection, recorded, data in reader.messages()
            if "Timing" not in connection.msgtype
        ]


def edited(reference, edit):
    """A copy in which `edit(topic, frame, message)` has changed or withheld each message."""
    with (
        AnyReader([reference]) as reader,
        Writer("edited", version=8, storage_plugin=StoragePlugin.MCAP) as writer,
    ):
        types, connections = reader.typestore, {}
        for old, recorded, data in reader.messages():
            message = reader.deserialize(data, old.msgtype)
            if edit(old.topic, (recorded - START_NS) // PERIOD_NS, message) is not False:
                if old.topic not in connections:
                    connections[old.topic] = writer.add_connection(
                        old.topic, old.msgtype, typestore=types
                    )
                changed = types.serialize_cdr(message, old.msgtype)
                writer.write(connections[old.topic], recorded, changed)
    return Path("edited")


def test_every_frame_is_answered_as_the_library_would(reference):
    found, library = messages(reference), ForegroundSegmenter(min_area=100)
    for at, mask in zip(FRAMES, found["/foreground/mask"], strict=True):
        assert np.array_equal(mask.data, library.apply(picture(at)).mask.ravel())
        stamp = mask.header.stamp
        assert stamp.sec * 10**9 + stamp.nanosec == START_NS + at * PERIOD_NS
    (track,) = found["/tracker/tracks"][-1].tracks
    assert (track.id, track.x) == (1, pytest.approx(left_edge(FRAMES[-1]), abs=3))
    assert found["/tracker/timing"][-1].deadline_ms == 40
    assert not any(topic.startswith("/initializer") for topic in found)
    page = (reference / "report.html").read_text("utf-8")
    assert (page.count("<svg"), page.count("<img")) == (2, 6)


def test_rclpy_reads_the_bag_and_its_types_are_the_installed_ones(reference):
    from ament_index_python import get_package_share_directory
    from rclpy.serialization import deserialize_message

    with AnyReader([reference]) as reader:
        for connection, _, data in reader.messages(start=START_NS + FRAMES[-1] * PERIOD_NS):
            package, _, name = connection.msgtype.split("/")
            kind = getattr(pytest.importorskip(f"{package}.msg"), name)
            assert deserialize_message(bytes(data), kind).header.frame_id == "optical"
            description = Path(get_package_share_directory(package), "msg", f"{name}.json")
            hashes = json.loads(description.read_text())["type_hashes"]
            assert connection.digest == hashes[0]["hash_string"]


def test_another_form_of_the_bag_gives_the_same_bytes(reference, tmp_path, capsys):
    assert replay(record(tmp_path / "a", FRAMES, "bag", "LZ4"), "--against", reference) == 0
    assert ": 0 frames differ" in capsys.readouterr().out
    assert results("tiercel-replay") == results(reference)


def test_odd_stamps_and_bad_frames_are_survived_repeatably(tmp_path, capsys):
    def stamps(at):
        return {0: 0, 1: 0, 3: 5 * 10**9, 4: (60 - at) * 10**8}.get(at // 8, at * PERIOD_NS)

    bad = record(tmp_path / "a", range(60), stamps=stamps, times=lambda _: 0, bad={0, 30, 59})
    assert replay(bad, "--out", "one") == replay(bad, "--out", "two") == 0
    assert results("one") == results("two")
    tracks = messages("one")["/tracker/tracks"]
    assert len(tracks) == 57
    assert any(each.tracks for each in tracks)
    assert "tracker 57 3 0" in " ".join(capsys.readouterr().out.split())


def moved(topic, frame, message):
    if topic == "/tracker/tracks" and frame >= 40:
        message.tracks[0].x += 0.5


def flipped(topic, frame, message):
    if topic == "/foreground/mask" and frame == 3:
        message.data = message.data.copy()
        message.data[:5] = 7


def renamed(topic, frame, message):
    if topic == "/tracker/tracks" and frame == 41:
        message.tracks[0] = dataclasses.replace(message.tracks[0], id=2)


def test_the_command_names_the_first_frame_and_field_that_differ(bag, reference, capsys):
    assert replay(bag, "--against", edited(reference, moved), "--tolerance", 0.4) == 1
    output, verdict = (
        capsys.readouterr(),
        "frame 40 (at 1.600 s) differs: /tracker/tracks tracks[0].x",
    )
    assert verdict in output.err
    assert verdict in Path("tiercel-replay/report.html").read_text("utf-8")
    assert ": 5 frames differ (tolerance 0.4," in output.out


@pytest.fixture(scope="module")
def recorded(reference):
    """Its topics, and each frame's results."""
    frames = defaultdict(list)
    with AnyReader([reference]) as reader:
        for each, time_ns, data in reader.messages():
            frames[time_ns].append((each.topic, reader.deserialize(data, each.msgtype)))
        return {each.topic: each.msgtype for each in reader.connections}, frames


@pytest.mark.parametrize(
    ("edit", "tolerances", "verdict"),
    [
        (moved, {"tolerance": 0.6}, ""),
        (moved, {"ignore": "x"}, ""),
        (moved, {"ignore": "/tracker/tracks"}, ""),
        (renamed, {"tolerance": 9}, "41 differs: /tracker/tracks tracks[0].id is 1, and 2 in"),
        (flipped, {}, "3 differs: /foreground/mask data has 5 of 19200"),
        (flipped, {"mask_tolerance": 0.001}, ""),
        (lambda topic, *_: topic != "/tracker/boxes", {}, "the reference lacks /tracker/boxes"),
        (lambda topic, at, _: (topic, at) != ("/tracker/boxes", 7), {}, "1 messages, and 0"),
        (lambda _, at, __: at != 9, {}, "9 is not in the reference"),
    ],
)
def test_what_counts_as_a_difference(reference, recorded, edit, tolerances, verdict):
    topics, frames = recorded
    with Comparison(edited(reference, edit), Tolerances(**tolerances)) as comparison:
        comparison.begin(topics, ["x"])
        for at, (time_ns, own) in enumerate(frames.items()):
            comparison.check(str(at), time_ns, own)
        comparison.end()
    assert [verdict in each for each in comparison.differences] == [True] * bool(verdict)


@pytest.mark.parametrize(
    ("frames", "verdict"),
    [(range(5), "goes on after this run's 5 frames"), ((0, 2), "before frame 1 (at 0.080 s)")],
)
def test_frames_that_only_the_reference_has(reference, tmp_path, capsys, frames, verdict):
    assert replay(record(tmp_path / "a", frames), "--against", reference) == 1
    assert verdict in capsys.readouterr().err


def test_a_config_chooses_the_nodes(bag, reference, capsys):
    Path("nodes.yaml").write_text(
        "door/tracker_one:\n  ros__parameters:\n    targets_topic: foreground/boxes\n"
        "    autostart: false\n    cpu_cores: 0\ndoor/foreground:\ndoor/overlay:\n"
    )
    cores = os.sched_getaffinity(0)
    assert replay(bag, "--config", "nodes.yaml", "--against", reference) == 1
    assert "this run lacks /foreground/boxes" in capsys.readouterr().err
    found = messages("tiercel-replay")
    blobs, tracks = found["/door/foreground/boxes"], found["/door/tracker_one/tracks"]
    assert [bool(each.detections) for each in blobs] == [bool(each.tracks) for each in tracks]
    assert tracks[-1].tracks
    assert os.sched_getaffinity(0) == cores


def test_the_camera_option_outranks_a_configs_calibration(tmp_path):
    Path("camera.yaml").write_text(Camera.pinhole(160, 120, 100).as_yaml())
    Path("other.yaml").write_text(Camera.pinhole(160, 120, 300).as_yaml())
    Path("nodes.yaml").write_text(
        "tracker:\n  ros__parameters: {calibration: other.yaml, initial_boxes: '110,40,40,40'}"
    )
    bag = record(tmp_path / "a", range(2))
    assert replay(bag, "--config", "nodes.yaml", "--camera", "camera.yaml") == 0
    bearing = messages("tiercel-replay")["/tracker/tracks"][0].tracks[0].bearing
    assert bearing.x / bearing.z == pytest.approx(50 / 100, abs=0.02)


def test_rejected_frames_are_no_difference_but_a_node_must_answer_one(monkeypatch, capsys):
    from tiercel.ros.foreground_node import ForegroundNode

    def process(node, frame, header, clock, process=ForegroundNode.process):
        if header.stamp.nanosec:
            raise FrameError("not this one")
        process(node, frame, header, clock)

    monkeypatch.setattr(ForegroundNode, "process", process)
    Path("nodes.yaml").write_text("foreground:\n")
    some = record(Path("some"), range(24, 27)), "--config", "nodes.yaml"
    assert replay(*some, "--out", "one") == replay(*some, "--against", "one") == 0
    assert "foreground 1 0 2" in " ".join(capsys.readouterr().out.split())
    assert replay(record(Path("all"), range(1, 3))) == 1
    assert "every frame was rejected by foreground:" in capsys.readouterr().err


@pytest.mark.slow
def test_a_calibration_adds_the_initializer(capsys):
    room = rendered_sequence(320, 240)
    with VideoWriter(Path("room.mp4"), 15) as video:
        for frame in room.read()[:15]:
            video.write(frame)
    Path("room.yaml").write_text(room.camera.as_yaml())
    assert replay("room.mp4", "--camera", "room.yaml", "--out", "one") == 0
    found = messages("one")
    assert len(found["/tf"]) == len(found["/initializer/points"]) == 1
    assert replay("room.mp4", "--camera", "room.yaml", "--against", "one") == 0
    assert results("one") == results("tiercel-replay")

    def shifted(topic, _, message):
        if topic == "/initializer/points":
            message.data = (message.data.view("<f4") + np.float32(0.01)).view(np.uint8)

    assert replay("room.mp4", "--camera", "room.yaml", "--against", edited(Path("one"), shifted))
    assert "/initializer/points data[0] is" in capsys.readouterr().err


def test_real_bags(data, capsys):
    assert replay(data / "bags/aruco_images/aruco_images.bag", "--out", "jpeg") == 0
    assert messages("jpeg")["/initializer/status"][0].reason != "uncalibrated"
    raw, topic = data / "bags/ctu_raw/raw.bag", "/spot/camera/frontleft/image"
    assert replay(raw, "--out", "raw") == 1
    assert topic in capsys.readouterr().err
    assert replay(raw, "--out", "raw", "--topic", topic) == 0
    assert messages("raw")["/foreground/mask"][0].width == 640


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out .", "not empty"),
        ("--out new --against absent", "the reference absent: No such file"),
        ("--out new --against nodes.yaml", "the reference nodes.yaml"),
        ("--out new --against .", "not a bag"),
        ("--out new --config nodes.yaml", "no scheduler or detector"),
        ("--against {} --ignore confidense", "did you mean 'confidence'"),
        ("--out new --tolerance -1", "tolerance must be"),
    ],
)
def test_a_mistake_leaves_nothing(bag, reference, tmp_path, capsys, options, cause):
    Path("nodes.yaml").write_text("scheduler:\n")
    assert replay(bag, *options.format(reference).split()) == 1
    assert cause in capsys.readouterr().err
    assert [each.name for each in tmp_path.iterdir()] == ["nodes.yaml"]


def test_a_truncated_input_keeps_what_was_done(tmp_path, capsys):
    file = record(tmp_path / "a", range(70)) / "a.mcap"
    os.truncate(file, file.stat().st_size - 100_000)
    assert replay(file, "--out", "new") == 1
    errors = capsys.readouterr().err
    assert "truncated" in errors
    assert "new has the results so far" in errors
    assert len(messages("new")["/tracker/tracks"]) == 55


def test_an_interrupt_keeps_whole_frames(bag, monkeypatch, capsys):
    from tiercel.ros.tracker_node import TrackerNode

    def process(node, frame, header, clock, process=TrackerNode.process):
        if header.stamp.nanosec == 9 * PERIOD_NS:
            signal.raise_signal(signal.SIGINT)
        process(node, frame, header, clock)

    monkeypatch.setattr(TrackerNode, "process", process)
    assert replay(bag, "--out", "new") == 130
    assert "interrupted. The replay is incomplete" in capsys.readouterr().err
    found = messages("new")
    assert len(found["/foreground/mask"]) == len(found["/tracker/tracks"]) == 10


@pytest.mark.slow
@pytest.mark.parametrize("room", [40_000, -1])
def test_a_full_disk_leaves_a_readable_bag(tmp_path, room):
    bag = record(tmp_path / "a", range(400))
    assert replay(bag, "--out", "whole") == 0
    # Or it fails only as the index is written.
    limit = room if room > 0 else Path("whole/results.mcap").stat().st_size - 3000
    result = subprocess.run(
        [*COMMAND, bag, "--out", "new"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert "cannot write the bag: File too large. It keeps the first" in result.stderr
    kept, whole = results("new"), results("whole")
    assert kept == whole[: len(kept)]
    assert 100 < len(kept) < len(whole) if room > 0 else kept == whole
    assert messages("new")


@pytest.mark.slow
def test_a_long_replay_takes_no_more_memory_and_stays_out_of_the_graph(tmp_path):
    import rclpy
    from rclpy.context import Context
    from rclpy.node import Node
    from rclpy.signals import SignalHandlerOptions

    bag, context = record(tmp_path / "a", range(4000), compression="STORAGE"), Context()
    rclpy.init(context=context, signal_handler_options=SignalHandlerOptions.NO)
    robot, seen, memory = Node("robot", context=context), set(), []
    Path("nodes.yaml").write_text(
        "foreground_hid:\ntracker_hid:\n  ros__parameters:\n    targets_topic: foreground_hid/boxes"
    )
    with subprocess.Popen([*COMMAND, bag, "--out", "new", "--config", "nodes.yaml"]) as child:
        while child.poll() is None:
            seen.update(robot.get_node_names())
            with contextlib.suppress(FileNotFoundError):  # it is moved at the end
                if any(each.stat().st_size for each in tmp_path.glob(".new*/*/*.mcap")):
                    memory.append(psutil.Process(child.pid).memory_info().rss)
            time.sleep(0.1)
    robot.destroy_node()
    context.shutdown()
    assert child.returncode == 0
    assert not seen & {"foreground_hid", "tracker_hid"}
    assert "robot" in seen
    assert max(memory) - memory[len(memory) // 4] < 8e6  # its frames are 77 MB
