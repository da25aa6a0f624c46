import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tiercel.evaluation.clips import write_video
from tiercel.ros import dds_profile
from tiercel.ros.environment import stock_environment


@pytest.fixture
def variables(ros, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", stock_environment())
    monkeypatch.chdir(tmp_path)
    return os.environ


def profiles(variables):
    return [Path(value) for name, value in variables.items() if name.endswith("PROFILES_FILE")]


@pytest.mark.parametrize("only", ["0", "1"])
def test_localhost_only_confines_our_transport_too(variables, only):
    variables["ROS_LOCALHOST_ONLY"] = only
    with dds_profile.applied_profile() as warning:
        (profile,) = profiles(variables)
        assert ("<address>127.0.0.1" in profile.read_text()) == (only == "1")
    assert (warning, profile.exists(), profiles(variables)) == ("", False, [])


@pytest.mark.parametrize(("limit", "over_udp"), [(212_992, False), (4 << 20, True)])
def test_fast_dds_accepts_each_form_of_the_profile(rig, tmp_path, monkeypatch, limit, over_udp):
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    text = dds_profile.fitted_profile(limit)
    assert ("<udpv4/>" in text) == over_udp
    (tmp_path / "profile.xml").write_text(text)
    (variable,) = os.environ.keys() & dds_profile.DDS_VARIABLES
    rig.start("foreground", os.environ | {variable: str(tmp_path / "profile.xml")})
    assert rig.state() == "active"
    assert "Error" not in rig.log


def test_the_users_own_profile_wins(variables):
    variables["FASTRTPS_DEFAULT_PROFILES_FILE"] = "mine.xml"
    with dds_profile.applied_profile():
        assert profiles(variables) == [Path("mine.xml")]


def test_a_profile_in_the_working_directory_wins(variables):
    Path("DEFAULT_FASTDDS_PROFILES.xml").touch()
    with dds_profile.applied_profile():
        assert profiles(variables) == []


def test_too_little_shared_memory_is_explained(variables, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64 << 20))
    with dds_profile.applied_profile() as warning:
        assert "--shm-size" in warning
        assert profiles(variables) == []


def test_a_stock_best_effort_camera_is_heard_or_the_remedy_is_named(rig, tmp_path):
    write_video([np.zeros((480, 640, 3), np.uint8)] * 3, tmp_path / "camera.mp4", 10)
    rig.foreground(environment=stock_environment())
    camera = ["camera", rig.probe.namespace, str(tmp_path / "camera.mp4"), "best_effort"]
    rig.probe.processes.start_module(
        "camera", ["tiercel.ros.plain_nodes", *camera], stock_environment()
    )
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) < 4 << 20:
        rig.until_logged("sysctl -w net.core.rmem_max")
    else:
        rig.until(lambda: len(rig.heard["timing"]) >= 30)
        assert rig.heard["timing"][-1].lost <= 3
    assert "Error" not in rig.log
