import numpy as np
import pytest

from tiercel.box import Box
from tiercel.errors import BoxError
from tiercel.frames.box_files import read_boxes

CLEAN = "10.5,20,30,40\n11,21,31,41.25\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "boxes.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_boxes(tmp_path / "boxes.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", each) for each in ("\t", " ", "   ", ", ", ";")),
        *(CLEAN.replace("\n", each) for each in ("\r\n", "\r", "\n\n", ",\n", "\n,,,\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.encode("utf-8-sig"),
        "Boxes of run 2\nX,Y,Width,Height\n" + CLEAN,
        "# 1 2 3 4\n" + CLEAN,
        '"10.5","20","30","40"\n"11","21","31","41.25"',
        "(10.5, 20, 30, 40)\n[11 21 31 41.25]",
        "y,x,h,w\n20,10.5,40,30\n21,11,41.25,31",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_boxes(read, text):
    assert read(text).tolist() == [[10.5, 20, 30, 40], [11, 21, 31, 41.25]]


def test_nan_keeps_an_absent_targets_row(read):
    assert np.isnan(read("1,2,3,4\nNaN,NaN,NaN,NaN\n1,2,3,4")).all(axis=1).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n", "line 1: expected the 4 numbers"),
        ("1,2,3O,4\n" + CLEAN, "line 1"),
        ("#N/A,2,3,4\n" + CLEAN, "line 1"),
        ("1,(2),3,4\n", "line 1"),
        ("(1,5);2;3;(4,5)\n", "line 1"),
        (CLEAN + "1,,3,4\n", "line 3"),
        (CLEAN + "1,2,3,4,5,6,7,8\n", "line 3"),
        ("x1,y1,x2,y2\n" + CLEAN, "must be x, y, width and height"),
        ("\n", "no line of the form"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(read, text, cause):
    with pytest.raises(BoxError, match=cause):
        read(text)


def test_written_boxes_read_back(read):
    boxes = np.random.default_rng(0).uniform(-50, 9000, (200, 4))
    text = "\n".join(Box(*box).as_text() for box in boxes)
    assert read(text) == pytest.approx(boxes, abs=0.0051)
