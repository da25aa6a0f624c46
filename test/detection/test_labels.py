import pytest

from detection.tiny_models import square_detector
from tiercel.detection.detector import Detector
from tiercel.detection.label_files import read_labels
from tiercel.errors import SettingError
from tiercel.models.errors import ModelError

NAMES = ("person", "traffic light", "no")


def written(folder, content):
    path = folder / "labels.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "person\ntraffic light\nno",
        "\ufeffperson\r\n\r\ntraffic\xa0light \r\nno\r\n\r\n",
        "# classes\rperson\rtraffic light\rno",
        '"person",,\n"traffic light",,\n"no",,\n,,\n',
        "0 person\n1  traffic light\n2\tno\n",
        "2: no\n0: 'person'\n01: traffic light\n",
        '"0";"person"\n"1";"traffic light"\n"2";"no"\n',
        "0.0,person\n1.0,traffic light\n2.0,no\n",
        "path: ../data\nnc: 3\nnames: [person, traffic light, no]\n",
        "# data\nnames:\n  0: person\n  1: traffic light  # red too\n  2: no\n",
        "- person\n- traffic light\n- no\n",
        '[\n\t"person",\n\t"traffic light",\n\t"no"\n]',
        '{"id2label": {"2": "no", "0": "person", "1": "traffic light"}}',
    ],
)
def test_forms_of_one_list(tmp_path, text):
    assert read_labels(written(tmp_path, text)) == NAMES


def test_names_may_be_or_start_with_numbers(tmp_path):
    assert read_labels(written(tmp_path, "0\n7 up\ncafé")) == ("0", "7 up", "café")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "expected a list"),
        ("person\ncar".encode("utf-16"), "not UTF-8"),
        ("person\ncar".encode("utf-16-le"), "not UTF-8"),
        ("0 person\n2 car", "1 is missing"),
        ("person,car", "one name or several"),
        ("item {\n  id: 1\n}", "is no name"),
        ("nc: 2\nclasses: [person, car]", "is no name"),
        ("classes = 2\ntrain = list.txt", "is no name"),
        ("person: 0\ncar: 1", "is no name"),
        ("person 0\ncar 1", "ends in its number"),
        ("Name\nperson", "may be a title"),
        ("0 person\n0 car", "1 is missing"),
        ("1 person\n2 car", "0 is missing"),
        ("id,name\n0,person\n1,car", "'id,name' does not"),
        ("person,0\ncar,1", "not 'person,0'"),
        ("?,person\n1,car", "not '1,car'"),
        ('```json\n["person"]\n```', "line 1"),
        ("names: [person, car", "line 1"),
        ("names: [[person], car]", "class 0 has no name"),
        ('{"train": "images"}', "0 is missing"),
        pytest.param("x" * (5 << 20), "over the limit", id="large"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(SettingError, match=f"labels.txt: .*{message}"):
        read_labels(written(tmp_path, content))


def test_a_missing_file(tmp_path):
    with pytest.raises(SettingError, match="No such file"):
        read_labels(tmp_path / "absent.txt")


@pytest.mark.parametrize("form", ["yolov8", "end_to_end"])
def test_a_file_replaces_the_models_names_if_it_has_as_many(tmp_path, form):
    model = square_detector(tmp_path / "m.onnx", form)
    assert Detector(model, labels=written(tmp_path, "snow\nrose")).labels == ("snow", "rose")
    with pytest.raises(ModelError, match=r"2 classes, but .*labels\.txt has 3 names"):
        Detector(model, labels=written(tmp_path, "My classes\nsnow\nrose"))
