"""The installation that runs the tests, be it editable or not."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tiercel
from install.installation import (
    MESSAGE_TYPES,
    PACKAGE,
    ROOT,
    UPSTREAM_HASHES,
    Installation,
    fresh_environment,
    shared_files,
)
from tiercel.pipeline.hosting import HOST
from tiercel.pipeline.node_settings import NODE_SETTINGS
from tiercel.ros.share import share_directory


@pytest.fixture
def installed():
    pytest.importorskip("rclpy", reason="the ROS wheels exist for x86-64 Linux only")
    # This PATH leads to another Python, as on a robot.
    environment = fresh_environment(AMENT_PREFIX_PATH=sys.prefix, PATH="/usr/bin:/bin")
    return Installation(Path(sys.executable), environment)


def test_manifest_has_the_library_version():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == tiercel.__version__


def test_library_finds_launch_and_config_files():
    assert shared_files(share_directory()) == shared_files(ROOT)


def test_ros_finds_launch_and_config_files(installed):
    found = shared_files(installed.prefix() / "share" / PACKAGE)
    assert "launch/foreground.launch.py" in found
    assert found == shared_files(ROOT)


@pytest.mark.parametrize("name", MESSAGE_TYPES)
def test_each_type_travels_when_it_is_the_first_import(installed, name):
    assert list(installed.round_trip([name])) == [name]


def test_standard_types_have_upstream_hashes(installed):
    assert installed.round_trip(UPSTREAM_HASHES) == UPSTREAM_HASHES


def test_every_node_has_an_executable(installed):
    executables = (installed.prefix() / "lib" / PACKAGE).iterdir()
    assert {path.name for path in executables} == {*NODE_SETTINGS, HOST}


def test_executable_runs_under_this_interpreter(installed):
    assert installed.start_and_interrupt("foreground") == 0
