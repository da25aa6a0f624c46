import csv
import json
import os
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import psutil
import pytest

import tiercel
from detection.tiny_models import square_detector
from tiercel.cli.app import main
from tiercel.cli.bench_parts import PARTS
from tiercel.evaluation.clips import write_video
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.table import Table
from tiercel.frames.sources import open_source

COMMAND = [sys.executable, "-m", "tiercel"]


@pytest.fixture(scope="module")
def frames():
    scene = RenderedScene(320, 240)
    return [scene.render(at).image for at in range(70)]


@pytest.fixture(scope="module")
def folder(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("[bold] 100% in")
    for at, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"f{at}.png"), frame)
    return folder


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ros():
    pytest.importorskip("rclpy")


def run(*arguments):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def count_frames(path):
    with open_source(str(path)) as source:
        return sum(1 for _ in source)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_segment_writes_the_librarys_masks_and_boxes(folder, frames, tmp_path):
    assert main(["segment", str(folder), "--out", "out", "--precision", "16"]) == 0
    records = [json.loads(line) for line in (tmp_path / "out/boxes.jsonl").read_text().splitlines()]
    library = tiercel.ForegroundSegmenter(precision=16)
    for at, (frame, record) in enumerate(zip(frames, records, strict=True)):
        expected = library.apply(frame)
        assert record["mask"] == f"f{at}.png"
        assert np.array_equal(cv2.imread(f"out/f{at}.png", cv2.IMREAD_UNCHANGED), expected.mask)
        assert [tuple(box) for box in record["boxes"]] == list(expected.boxes)
    assert records[-1]["boxes"]


def test_segment_writes_a_video_and_overwrites_only_when_asked(folder, tmp_path, capsys):
    (tmp_path / "out.mp4").write_text("mine")
    command = ["segment", str(folder), "--out", "out.mp4", "--duration", "0.99"]
    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err
    assert (tmp_path / "out.mp4").read_text() == "mine"
    assert main([*command, "--overwrite"]) == 0
    assert count_frames("out.mp4") == 30


def test_a_truncated_video_keeps_its_results_apart(frames, tmp_path, capsys):
    video = tmp_path / "cut.mp4"
    write_video(frames, video, 30)
    os.truncate(video, video.stat().st_size * 3 // 4)
    assert main(["segment", "cut.mp4", "--out", "out"]) == 1
    assert "out-partial" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert 10 < len(list(tmp_path.glob("out-partial/out/*.png"))) < 70


def test_an_interrupted_segment_leaves_nothing(folder, tmp_path):
    (tmp_path / "long").mkdir()
    for at in range(20_000):
        (tmp_path / "long" / f"{at}.png").symlink_to(folder / "f0.png")
    with subprocess.Popen([*COMMAND, "segment", "long", "--out", "out"]) as child:
        wait_for(lambda: list(tmp_path.glob(".out*/0.png")))
        child.terminate()
    assert (child.returncode, os.listdir(tmp_path)) == (130, ["long"])  # noqa: PTH208


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("segment absent.mp4 --out out", "absent.mp4: no such file"),
        ("segment . --out out --history 0", "history must be"),
        ("segment . --out out --executor cuda", "no cuda executor"),
        ("segment . --out out --histroy 3", "--history"),
        ("segment . rtsp://me:hunter2@camera/ --out out", "rtsp://***@camera"),
        ("segment rtsp//me:hunter2@camera/ --out out", "rtsp//***@camera"),
        ("segment a.mp4 --out a.mp4 --overwrite", "named twice"),
        ("segment . --out a.avi", "end in .mp4"),
        ("run absent.yaml", "absent.yaml: No such file"),
        ("node forground", "did you mean 'foreground'"),
        ("bench traking", "did you mean 'tracking'"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, cause, tmp_path, capsys):
    assert main(arguments.split()) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from tiercel.cli.app import main; main(['segment', '--help']);"
        "sys.exit(bool({'numpy', 'numba', 'cv2', 'rclpy'} & set(sys.modules)))"
    )
    assert b"--history" in subprocess.check_output([sys.executable, "-c", code])


def test_doctor_reports_each_check(ros, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    report = " ".join(run("doctor").split())
    assert "library ok" in report
    assert "ROS 2 ok rmw_" in report


def test_the_demo_runs_the_rendered_room_into_a_new_folder(ros, tmp_path):
    (tmp_path / "tiercel-demo").mkdir()
    output = run("demo", "--duration", 2)
    with (tmp_path / "tiercel-demo-2/timing.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["executor"] for row in rows} == {"cpu"}
    assert {row["node"] for row in rows} == {"foreground", "tracker", "initializer"}
    assert 0 < count_frames("tiercel-demo-2/annotated.mp4") < 300
    assert all(word in output for word in ("mixture", "p99", "tiercel-demo-2/annotated.mp4"))
    page = (tmp_path / "tiercel-demo-2/report.html").read_text("utf-8")
    assert page.count("<svg") == 3
    assert all(word in page for word in ("mixture", "dropped", "<img"))


@pytest.mark.slow
def test_the_demo_plays_real_footage_to_its_end(ros, data, tmp_path):
    run("demo", data / "foreground/HighwayI/input")
    assert "finished after 250 frames" in (tmp_path / "tiercel-demo/nodes.log").read_text()
    assert count_frames("tiercel-demo/annotated.mp4") > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_run_starts_the_graph_and_leaves_no_process(ros, folder, tmp_path, number):
    (tmp_path / "graph.yaml").write_text(
        f"rig/foreground:\nrig/source:\n  ros__parameters:\n    input: '{folder}'\n"
    )
    log = tmp_path / "log"
    with (
        log.open("w") as file,
        subprocess.Popen([*COMMAND, "run", "graph.yaml"], stderr=file) as child,
    ):
        wait_for(lambda: "finished after 70 frames" in log.read_text())
        nodes = psutil.Process(child.pid).children()
        child.send_signal(number)

    def alive(node):
        return node.is_running() and node.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(alive, nodes)))
    assert nodes
    assert "reading /rig/image" in log.read_text()
    assert child.returncode == (0 if number == signal.SIGINT else -number)


def test_run_stops_when_a_node_fails(ros, tmp_path, capfd):
    (tmp_path / "graph.yaml").write_text("foreground:\nsource:\n")
    assert main(["run", "graph.yaml"]) == 1
    assert "source stopped with exit code 1" in capfd.readouterr().err


def test_bench_keeps_its_tables_when_a_later_part_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(PARTS, "cameras", lambda _: [Table("Early", ("ms",), [(1.5,)])])
    assert main(["bench", "cameras", "detection", "--model", "no.onnx", "--out", "b.json"]) == 1
    assert "detection failed: cannot load no.onnx" in capsys.readouterr().err
    assert json.loads((tmp_path / "b.json").read_text())["tables"][0]["rows"] == [[1.5]]
    assert "detection failed" in (tmp_path / "b.html").read_text("utf-8")


@pytest.mark.slow
def test_bench_measures_every_part_without_outside_data(ros, tmp_path, monkeypatch):
    monkeypatch.delenv("TIERCEL_DATA", raising=False)
    model = square_detector(tmp_path / "square.onnx")
    output = run("bench", "--quick", "--model", model, "--out", "bench.json")
    assert "Skipped foreground accuracy" in output
    tables = json.loads((tmp_path / "bench.json").read_text())["tables"]
    speed, sizes, *_, sites, streams, topics, tracker, pipeline = tables
    assert all(title in output for title in ("KCF by size", "Initialisation", "Detection with"))
    library, commands = (each for each in tables if each["columns"][0] == "feature")
    for table in (library, commands):
        names = ["foreground", "KCF", "SiamRPN++", "initializer", "detector"]
        assert [row[0] for row in table["rows"] if row[2] > 0] == names
    page = (tmp_path / "bench.html").read_text("utf-8")
    assert page.count("<h2>") == len(tables)
    assert "<svg" in page
    assert [row[3] for row in sites["rows"]] == [0, 0, 0]
    assert [row[0] for row in streams["rows"]] == [4, 12, 12, 24, 24]
    assert [len(table["rows"]) for table in (speed, sizes, topics)] == [2, 16, 6]
    assert all(figure > 0 for row in speed["rows"] for figure in row[2:])
    assert tracker["rows"][0][0] == 16
    assert all(0 <= row[3] <= 100 for row in topics["rows"])
    results = [row[1] for row in pipeline["rows"] if row[0] == "Tiercel"]
    assert results == ["foreground", "tracker", "initializer", "all three"]
