import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tiercel.ros import environment


@pytest.fixture
def variables(ros, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", environment.stock_environment())
    monkeypatch.chdir(tmp_path)
    return os.environ


def profiles(variables):
    return [Path(value) for name, value in variables.items() if name.endswith("PROFILES_FILE")]


@pytest.mark.parametrize(("reach", "has_udp"), [("LOCALHOST", False), ("SUBNET", True)])
def test_our_profile_adds_no_network_transport_on_localhost(variables, reach, has_udp):
    variables["ROS_AUTOMATIC_DISCOVERY_RANGE"] = reach
    assert environment.prepare_process() == ""
    (profile,) = profiles(variables)
    assert ("UDPv4" in profile.read_text()) == has_udp


def test_the_users_own_profile_wins(variables):
    variables["FASTRTPS_DEFAULT_PROFILES_FILE"] = "mine.xml"
    environment.prepare_process()
    assert profiles(variables) == [Path("mine.xml")]


def test_a_profile_in_the_working_directory_wins(variables):
    Path("DEFAULT_FASTDDS_PROFILES.xml").touch()
    environment.prepare_process()
    assert profiles(variables) == []


def test_too_little_shared_memory_is_explained(variables, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64 << 20))
    assert "--shm-size" in environment.prepare_process()
    assert profiles(variables) == []
