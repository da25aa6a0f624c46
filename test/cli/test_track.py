import cv2
import numpy as np
import pytest

import tiercel
from tiercel.cli.app import main
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.frames.box_files import read_boxes
from tiercel.frames.sources import open_source

FRAMES, (BOX,) = swaying_targets((160, 120), 40, count=1, length=20)
TRACK = f"track in --box {BOX.as_text()} --out boxes.txt"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for at, frame in enumerate(FRAMES):
        cv2.imwrite(f"in/{at}.png", frame)


def test_track_writes_the_librarys_boxes_and_a_video(tmp_path):
    assert main(f"{TRACK} --video seen.mp4".split()) == 0
    tracker = tiercel.KcfTracker()
    tracker.start(FRAMES[0], BOX)
    expected = [BOX, *(tracker.update(frame).box for frame in FRAMES[1:])]
    assert read_boxes(tmp_path / "boxes.txt") == pytest.approx(np.array(expected), abs=0.006)
    with open_source("seen.mp4") as video:
        assert video.length == 20


def test_an_unreadable_frame_keeps_its_line(tmp_path):
    for at in (7, 19):
        (tmp_path / f"in/{at}.png").write_text("broken")
    assert main(TRACK.split()) == 0
    assert np.isnan(read_boxes(tmp_path / "boxes.txt")[:, 0]).tolist() == [
        at in (7, 19) for at in range(20)
    ]


def test_a_broken_first_frame_is_refused_and_a_change_of_size_keeps_the_rest(tmp_path, capsys):
    cv2.imwrite("in/8.png", FRAMES[8][:100])
    assert main(TRACK.split()) == 1
    assert "frame 8: the frame is 160x100" in capsys.readouterr().err
    assert len(read_boxes(tmp_path / "boxes.txt-partial/boxes.txt")) == 8
    (tmp_path / "in/0.png").write_text("broken")
    assert main(TRACK.split()) == 1
    assert "belongs to the first frame" in capsys.readouterr().err


def test_truth_gives_the_first_box_scores_and_plots(tmp_path, capsys):
    assert main(TRACK.split()) == 0
    assert main(["track", "in", "--truth", "boxes.txt", "--out", "again.txt"]) == 0
    assert "success AUC 0.952, precision at 20 px 1.000" in capsys.readouterr().out
    assert cv2.imread("again.png").std() > 10

    assert main(["track", "in", "--truth", "boxes.txt", "--out", "in/3.txt", "--overwrite"]) == 1
    assert "would become a frame" in capsys.readouterr().err

    (tmp_path / "short.txt").write_text(BOX.as_text())
    assert main(["track", "in", "--truth", "short.txt", "--out", "third.txt"]) == 1
    assert "1 boxes for 20 frames" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("*third*")] == ["third.txt"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("track in --out boxes.txt", "--box"),
        ("track in --box 1,2,3 --out boxes.txt", "4 numbers"),
        ("track in --box 1,2,0,4 --out boxes.txt", "empty"),
        ("track in --box 500,2,9,9 --out boxes.txt --video v.mp4", "wholly outside"),
        ("track in --box absent.txt --out boxes.txt", "cannot read absent.txt"),
        (f"{TRACK} --video v.avi", "must end in .mp4"),
        (f"{TRACK} --plots p.png", "needs --truth"),
        (f"{TRACK} --truth absent.txt", "cannot read absent.txt"),
        ("track in/0.png --box 1,2,9,9 --out in/0.png --overwrite", "named twice"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(arguments, cause, tmp_path, capsys):
    assert main(arguments.split()) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_siamrpn_is_chosen_by_name_and_takes_only_its_own_settings(tmp_path, capsys):
    for options in ("--no-fusion", "--tracker siamrpn --preset published"):
        assert main(f"{TRACK} {options}".split()) == 1
        assert "set tracker to the other" in capsys.readouterr().err
    assert main(f"{TRACK} --tracker siamrpn".split()) == 0
    tracker = tiercel.SiamRpnTracker()
    tracker.start(FRAMES[0], BOX)
    expected = [BOX, *(tracker.update(frame).box for frame in FRAMES[1:])]
    assert read_boxes(tmp_path / "boxes.txt") == pytest.approx(np.array(expected), abs=0.006)
