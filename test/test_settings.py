import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tiercel
from tiercel.errors import SettingError
from tiercel.settings import Settings, setting


@dataclass(frozen=True)
class Example(Settings):
    history: int = setting(5, "", within=(1, 100))
    rate: float = setting(0.5, "", within=(0, 1))
    mode: str = setting("auto", "", choices=("auto", "cpu"))
    text: str = setting("", "")
    switch: bool = setting(True, "")


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("history", 7.0, 7),
        ("history", np.int32(7), 7),
        ("history", "010", 10),
        ("rate", 1, 1.0),
        ("rate", "1e-3", 0.001),
        ("mode", "CPU", "cpu"),
        ("text", 0, "0"),
        ("text", Path("a/b"), "a/b"),
        ("text", [2, 3], "2,3"),
        ("text", [[1, 2], [3, 4]], "1,2;3,4"),
        ("switch", "No", False),
        ("switch", np.True_, True),
    ],
)
def test_values_take_the_settings_own_type(name, given, expected):
    value = getattr(Example(**{name: given}), name)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"history": 0}, "history must be a whole number from 1 to 100, not 0"),
        ({"history": 1.5}, "whole number"),
        ({"history": True}, "whole number"),
        ({"history": 10**400}, "whole number"),
        ({"rate": float("nan")}, "rate must be a number"),
        ({"rate": "0,5"}, "not '0,5'"),
        ({"mode": "gpu"}, "one of auto, cpu"),
        ({"text": None}, "must be text"),
        ({"switch": "maybe"}, "true or false"),
        ({"histroy": 3}, "unknown setting 'histroy': did you mean 'history'"),
        ({"zzz": 3}, "use one of history, rate"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(SettingError, match=message):
        Example().changed(**changes)


def test_every_public_name_exists_and_needs_no_ros():
    code = (
        "import sys, tiercel; [getattr(tiercel, name) for name in tiercel.__all__];"
        "print(sorted({'rclpy', 'av', 'rosbags', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['numba']\n"
    assert not hasattr(tiercel, "Nothing")
