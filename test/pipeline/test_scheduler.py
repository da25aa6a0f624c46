import contextlib
import threading
import time
from collections import defaultdict

import numpy as np
import pytest

from detection.tiny_models import square_frame
from frames.rtsp_server import PASSWORD, rtsp_server
from tiercel.errors import ExecutorError, FrameError, SettingError
from tiercel.evaluation.clips import write_video
from tiercel.frames.frame import Deferred, Frame
from tiercel.pipeline.cameras.motion import MotionWatch
from tiercel.pipeline.cameras.scheduler import Scheduler
from tiercel.pipeline.cameras.settings import (
    MAX_CHANNELS,
    ChannelSettings,
    SchedulerSettings,
    channels_in,
)
from tiercel.pipeline.graph import read_graph

TOPIC = ChannelSettings(topic="image")


class Link:
    """Finds nothing, and can be held up or broken."""

    name, executor = "the link", "cpu"

    def __init__(self):
        self.is_up, self.goes = True, threading.Event()
        self.goes.set()

    def connect(self):
        return 8, 8

    def detect(self, frame, clock):
        self.goes.wait()
        time.sleep(0.001)
        if frame.ndim == 2:
            raise IndexError("no such class")
        if not self.is_up:
            raise ExecutorError("it is down")
        return []


class Site(contextlib.ExitStack):
    def __init__(self, links=1, every_frame=False, **settings):
        super().__init__()
        self.links = [Link() for _ in range(links)]
        self.results, self.problems = defaultdict(list), []
        self.scheduler = Scheduler(
            SchedulerSettings(deadline=60, **settings),
            self.links,
            lambda result: self.results[result.channel.name].append(result),
            lambda text, _: self.problems.append(text),
            every_frame=every_frame,
        )
        self.callback(self.scheduler.close)
        self.scheduler.await_detectors(self.links)

    def status(self, name):
        return next(each for each in self.scheduler.status().channels if each.name == name)

    def until_served(self, name, more=3):
        count = len(self.results[name]) + more
        wait_until(lambda: len(self.results[name]) >= count)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "square.mp4"
    write_video((square_frame((4 * at, 20, 20, 20), (160, 120)) for at in range(20)), path, 50)
    return str(path)


def test_only_the_newest_frame_is_kept_and_only_served_frames_are_converted():
    converted = []

    def frame(index):
        return Frame(Deferred(lambda: converted.append(index) or square_frame(), None), index)

    with Site(motion_rate=0) as site:
        deliver = site.scheduler.add("a", TOPIC)
        site.links[0].goes.clear()
        deliver(frame(0), time.perf_counter())
        wait_until(lambda: converted)
        for index in range(1, 50):
            deliver(frame(index), time.perf_counter())
        site.links[0].goes.set()
        wait_until(lambda: site.status("a").served == 2)
    assert converted == [each.frame.index for each in site.results["a"]] == [0, 49]
    assert site.results["a"][-1].channel.dropped == 48


def test_a_file_is_captured_at_its_own_rate_and_loops_on_request(video):
    with Site() as site:
        site.scheduler.add_all(
            {"once": ChannelSettings(video), "again": ChannelSettings(video, loop=True)}
        )
        wait_until(lambda: site.status("again").received > 45 and site.status("once").problem)
        assert not site.scheduler.is_done
        site.scheduler.remove("again")
        wait_until(lambda: site.scheduler.is_done)
        assert site.status("once")[2::6] == ("the file has ended", 20)
    first, *_, last = site.results["once"]
    assert last.frame.index == 19
    assert last.captured - first.captured >= (19 - first.frame.index) / 50 - 1e-6


def test_channels_that_fit_together_are_all_admitted_before_the_first_starts(video, monkeypatch):
    with Site() as site:
        counts = []
        monkeypatch.setattr(
            threading.Thread,
            "start",
            lambda _: counts.append(len(site.scheduler.status().channels)),
        )
        monkeypatch.setattr(threading.Thread, "join", lambda *_: None)
        site.scheduler.add_all(dict.fromkeys("abc", ChannelSettings(video)))
    assert counts == [3, 3, 3]


def test_every_frame_serves_each_in_order(video):
    with Site(links=2, every_frame=True) as site:
        site.scheduler.add_all(dict.fromkeys("abc", ChannelSettings(video)))
        wait_until(lambda: site.scheduler.is_done)
    for name in "abc":
        assert [each.frame.index for each in site.results[name]] == list(range(20))


def test_dead_stalled_and_corrupt_inputs_hold_up_no_other_and_come_back(video, tmp_path, capfd):
    (tmp_path / "corrupt.mp4").write_bytes(b"no video")

    def unusable():
        raise FrameError("it is cut short")

    with rtsp_server() as late, rtsp_server() as stalled, Site() as site:
        late.state, stalled.state = "stopped", "stalled"
        inputs = {"late": late.url, "stalled": stalled.url, "corrupt": tmp_path / "corrupt.mp4"}
        site.scheduler.add_all({name: ChannelSettings(each) for name, each in inputs.items()})
        site.scheduler.add("good", ChannelSettings(video, loop=True))
        site.scheduler.add("bad", TOPIC)(Frame(Deferred(unusable, square_frame)), 0)
        site.until_served("good", 10)
        wait_until(lambda: "retrying" in site.status("late").problem)
        assert "not a video" in site.status("corrupt").problem
        assert "cut short" in site.status("bad").problem
        for state in ("playing", "stopped", "playing"):
            late.state = state
            wait_until(
                lambda state=state: bool(site.status("late").problem) == (state == "stopped")
            )
        site.until_served("late")
        shown = repr([site.problems, site.scheduler.status(), capfd.readouterr()])
    assert "rtsp://***@127.0.0.1" in shown
    assert not any(part in shown for part in (PASSWORD[:3], "admin"))


def test_a_frame_that_the_detector_fails_on_is_its_own_channels_problem():
    with Site() as site:
        site.scheduler.add("a", TOPIC)(Frame(np.zeros((8, 8), np.uint8)), 0)
        site.scheduler.add("b", TOPIC)(Frame(square_frame()), 0)
        wait_until(lambda: site.results["b"] and site.problems)
    assert site.problems == ["channel a: rejected a frame: IndexError('no such class')"]


def test_a_frame_outlives_its_detector_and_the_detector_comes_back():
    with Site() as site:
        deliver = site.scheduler.add("a", TOPIC)
        site.links[0].is_up = False
        deliver(Frame(square_frame(), 7), time.perf_counter())
        wait_until(lambda: site.problems)
        assert site.problems[0] == "the link is left out: it is down"
        assert site.scheduler.status().shortfall == "no detector is answering"
        site.links[0].is_up = True
        wait_until(lambda: site.results["a"])
    assert site.results["a"][0].frame.index == 7


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (96, 128)])
def test_motion_is_an_object_and_not_noise(size):
    rng, watch = np.random.default_rng(0), MotionWatch(30)
    ground = np.tile(rng.integers(40, 160, (8, 8), np.uint8), (size[1] // 8, size[0] // 8))
    noise = rng.normal(0, 2, (size[1] + 20, size[0]))
    frames = [(ground + noise[at : at + size[1]]).astype(np.uint8) for at in range(20)]
    frames[-1][50 : 50 + max(size) // 25, 50 : 50 + max(size) // 25] = 220
    moves = [watch.moves(Frame(frame), at * 100) for at, frame in enumerate(frames)]
    assert moves == [False] * 19 + [True]


def test_channels_come_from_a_configuration(tmp_path):
    (tmp_path / "site.yaml").write_text(
        "scheduler:\n  ros__parameters:\n    image_topics: [/a/b/image, /c/image/compressed, eye]\n"
        "    channels:\n      door: {input: 0, rate: 5}\n      yard: {topic: /yard, deadline: 2}\n"
    )
    (node,) = read_graph(tmp_path / "site.yaml")
    assert channels_in(node.parameters) == {
        "door": ChannelSettings("0", rate=5),
        "yard": ChannelSettings(topic="/yard", deadline=2),
        "a_b": ChannelSettings(topic="/a/b/image"),
        "c": ChannelSettings(topic="/c/image/compressed"),
        "eye": ChannelSettings(topic="eye"),
    }


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("channels: {door: {inptu: a.mp4}}", "did you mean 'input'"),
        ("channels: {door: 'rtsp://a:secret@b/c'}", "needs `input:` or `topic:`"),
        ("channels: ['rtsp://a:secret@b/c']", "a name for each camera"),
        ("channels: {door: {input: rtsp://a:1,secret,2@b/c}}", "a piece of a URL"),
        ("channels: {front door: {input: a}}", "no channel name"),
        ("channels: {door: {rate: 2}}", "channel door: a channel needs an input"),
        ("channels: {door: {topic: 'rtsp://a:secret@b/c'}}", "must be a ROS name"),
        ("image_topics: /a/left /a/right", "two channels would be named a"),
    ],
)
def test_a_wrong_channel_is_named(tmp_path, parameters, cause):
    (tmp_path / "site.yaml").write_text(f"scheduler:\n  ros__parameters:\n    {parameters}\n")
    with pytest.raises(SettingError, match=cause) as refusal:
        read_graph(tmp_path / "site.yaml")
    assert "secret" not in str(refusal.value)


def test_channels_past_the_limit_are_refused_together():
    names = [f"camera_{number}" for number in range(MAX_CHANNELS + 1)]
    with Site() as site:
        with pytest.raises(SettingError, match="at most"):
            site.scheduler.add_all(dict.fromkeys(names, ChannelSettings(topic="a", deadline=3600)))
        assert site.scheduler.status().channels == []
