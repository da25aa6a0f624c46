import math
import os
import shutil
import subprocess
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.errors import OutputError
from tiercel.evaluation.report import Report
from tiercel.evaluation.samples import Sampler
from tiercel.evaluation.table import Table, fates_table
from tiercel.evaluation.timings import MAX_SPANS, Timings
from tiercel.realtime.statistics import Summary

MARKUP = '</title></style><script>alert("x")</script><img src="http://localhost/x"> &amp;'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f"{data}|"

    def all(self, tag, kind=None):
        return [own for name, own in self.tags if name == tag and kind in (None, own.get("class"))]


def run_of(length):
    """Frames of 3 to 4 ms at 30 Hz; one takes 80 ms, and two are dropped after it."""
    timings, rng, slow = Timings("cpu"), np.random.default_rng(0), length * 2 // 3
    for at in range(length):
        stages = {"decode": 1.0, "search": 79.0 if at == slow else 2 + rng.random()}
        stages["total"] = sum(stages.values())
        timings.add(at / 30, stages, 33.3, {"dropped": 2 * (at > slow)})
    return timings


def report_of(length, text="tracker"):
    sampler = Sampler()
    for at in range(length):
        if sampler.due():
            sampler.add(text, np.full((720, 1280), at * 255 // length, np.uint8))
    tables = [fates_table(length + 2, {text: run_of(length)}), Table(text, (text,), [(text,)])]
    return Report(text, {text: text}, tables, sampler.samples(), [text])


def written(report, path):
    report.write(path)
    return Page(path.read_text("utf-8"))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(0.001, 1e5), min_size=1, max_size=300))
def test_statistics_are_those_of_all_the_frames(durations):
    found, exact = Timings.of(durations).summaries()["total"], Summary.of(durations)
    assert (found.best, found.worst) == (exact.best, exact.worst)
    assert found[:2] == pytest.approx(exact[:2], abs=1e-6)
    for ours, true in ((found.median, exact.median), (found.p99, exact.p99)):
        assert ours in durations
        assert true <= ours <= true * 1.00501


def test_stages_keep_their_order_and_unknown_ages_are_left_out():
    timings = Timings()
    timings.add(0, {"decode": 1, "publish": 1, "total": 2, "age": math.nan})
    assert "age" not in timings.summaries()
    timings.add(1, {"decode": 1, "search": 3, "publish": 1, "total": 5, "age": 9})
    assert list(timings.summaries()) == ["decode", "search", "publish", "total", "age"]
    assert timings.slowest()[0] == (5, 1, "search", 3)


def test_a_long_run_makes_a_small_page_that_shows_its_worst_frame(tmp_path):
    report = report_of(30_000)
    page = written(report, tmp_path / "long.html")
    assert (tmp_path / "long.html").stat().st_size < 100_000
    assert "|80.00|666.67|search|79.00|" in page.text
    assert "|tracker|30000|2|33.30|1|" in page.text
    (line,), (deadline,) = page.all("polyline", "latency"), page.all("polyline", "deadline")
    heights = [float(point.split(",")[1]) for point in line["points"].split()]
    assert len(heights) <= MAX_SPANS + 1
    limit = float(deadline["points"].split()[0].split(",")[1])
    (miss,) = page.all("circle", "miss")
    assert [y for y in heights if y < limit] == [pytest.approx(float(miss["cy"]), abs=0.1)]
    assert len(page.all("rect", "gap")) == 1
    pictures = [cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0) for _, jpeg in report.samples]
    assert {each.shape for each in pictures} == {(360, 640)}
    assert [each.mean() * 6 // 255 for each in pictures] == list(range(6))


def test_users_text_stays_text_and_hides_passwords(tmp_path):
    page = written(report_of(3, f"{MARKUP} rtsp://me:hunter2@cam/ \udcff"), tmp_path / "a.html")
    assert page.text.count(f"{MARKUP} rtsp://***@cam/ ?") > 8
    assert "hunter2" not in (tmp_path / "a.html").read_text("utf-8")
    assert not page.all("script")
    assert not page.all("link")
    assert all(each["src"].startswith("data:") for each in page.all("img"))


@pytest.mark.parametrize("frames", [[], [0.0], [5.0, 5.0]])
def test_few_frames_and_no_deadline(tmp_path, frames):
    timings = Timings()
    for ms in frames:
        timings.add(0, {"total": ms})
    tables = [fates_table(2, {"node": timings}), Table("Empty", ("a", "b"))]
    page = written(Report("Run", {}, tables), tmp_path / "a.html")
    assert len(page.all("svg")) == bool(frames)
    assert "nan" not in str(page.tags)


def test_it_overwrites_only_when_asked(tmp_path):
    (path := tmp_path / "a.html").write_text("mine")
    with pytest.raises(OutputError, match="already exists"):
        report_of(1).write(path)
    assert path.read_text() == "mine"
    report_of(1).write(path, overwrite=True)
    assert path.read_text("utf-8").startswith("<!doctype html>")


@pytest.mark.slow
def test_chromium_draws_it(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    report_of(2000, MARKUP).write(tmp_path / "a.html")
    command = [
        chromium,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr"),
        *("--window-size=1200,2400", f"--screenshot={tmp_path / 'a.png'}", "--dump-dom"),
        (tmp_path / "a.html").as_uri(),
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "CONSOLE" not in result.stderr  # where a refused request or bad SVG would show
    page = Page(result.stdout)
    assert MARKUP in page.text
    assert not page.all("script")
    screen = cv2.imread(str(tmp_path / "a.png")).astype(int)

    def pixels(*bgr):
        return np.count_nonzero(np.abs(screen - bgr).max(axis=2) < 12)

    assert pixels(0xC9, 0x63, 0x25) > 200  # the latency
    assert pixels(0x00, 0x6E, 0xB8) > 200  # the deadline
    assert pixels(60, 60, 60) > 20_000  # the second sample frame
