"""The robot recipe of docs/install.md, word for word. Jazzy's wheels play the distribution."""

import os
import re
from pathlib import Path

import pytest

from install.installation import (
    PACKAGE,
    ROOT,
    UPSTREAM_HASHES,
    Installation,
    fresh_environment,
    run,
    shared_files,
)

LOCKS = ROOT / "requirements" / "locks"
LOOK_FOR_NUMBA = "from importlib.util import find_spec; print(find_spec('numba'))"


def recipe():
    page = (ROOT / "docs" / "install.md").read_text()
    return re.search(r"## On a robot.*?```sh\n(.*?)```", page, re.DOTALL)[1]


def follow(commands, workspace, environment):
    """Run shell commands in a new workspace, and return the environment that they leave."""
    (workspace / "src").mkdir()
    (workspace / "src" / "tiercel").symlink_to(ROOT)
    script = f"{{\n{commands}\n}} >&2\nenv -0"
    variables = run("bash", "-ec", script, env=environment, cwd=workspace).split("\0")
    return dict(variable.split("=", 1) for variable in variables if variable)


@pytest.fixture(scope="module")
def distribution(tmp_path_factory):
    """The environment after sourcing a distribution: ROS and colcon, but none of our needs."""
    prefix = tmp_path_factory.mktemp("distribution")
    run("python3.10", "-m", "venv", prefix, env=fresh_environment(PYENV_VERSION="3.10"))
    run(prefix / "bin" / "pip", "install", "--no-deps", "--requirement", LOCKS / "jazzy.txt")
    packages = prefix / "lib" / "python3.10" / "site-packages"
    return fresh_environment(
        AMENT_PREFIX_PATH=str(prefix),
        CMAKE_PREFIX_PATH=str(prefix),
        LD_LIBRARY_PATH=":".join(map(str, [prefix / "lib", *packages.glob("ros_*.libs")])),
        PATH=f"{prefix / 'bin'}:{os.environ['PATH']}",
        PYTHONPATH=str(packages),
        # The variables above do what the wheels' start-up hook would.
        _ROS_WHEELS_BOOTSTRAP_COMPLETE="1",
    )


@pytest.fixture(scope="module")
def robot(distribution, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("robot")
    environment = follow(recipe(), workspace, distribution)
    return Installation(workspace / ".venv" / "bin" / "python", environment)


@pytest.fixture(scope="module")
def linked(robot, tmp_path_factory):
    """A --symlink-install build, on a ROS that has vision_msgs and tf2_msgs: the first build's."""
    commands = (
        "colcon build --symlink-install"
        f" --cmake-args -DBUILD_TESTING=OFF -DPython3_EXECUTABLE={robot.python}\n"
        "source install/setup.bash"
    )
    environment = follow(commands, tmp_path_factory.mktemp("linked"), robot.environment)
    return Installation(robot.python, environment)


@pytest.fixture(params=["robot", "linked"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_recipe_adds_our_dependencies_and_no_ros_wheels(robot):
    (packages,) = robot.python.parents[1].glob("lib/*/site-packages")
    assert (packages / "numba").is_dir()
    assert list(packages.glob("ros_*")) == []


def test_standard_packages_are_built_only_where_ros_lacks_them(robot, linked):
    assert linked.prefix() != robot.prefix()
    for package in ("tf2_msgs", "vision_msgs"):
        assert linked.prefix(package) == robot.prefix()


def test_messages_travel(installed):
    assert installed.round_trip().items() >= UPSTREAM_HASHES.items()


def test_ros_finds_launch_and_config_files(installed):
    assert shared_files(installed.prefix() / "share" / PACKAGE) == shared_files(ROOT)


def test_library_finds_launch_and_config_files(robot, linked):
    assert robot.share_directory() == robot.prefix() / "share" / PACKAGE
    assert linked.share_directory() == ROOT


def test_the_cores_are_installed_with_their_harness(installed):
    package = Path(installed.evaluate("tiercel_hw", "__file__")).parent
    assert (package / "harness.cpp").is_file()
    assert (package / "mixture" / "__init__.py").is_file()


def test_command_is_on_the_path(installed):
    command = Path(installed.run("sh", "-c", "command -v tiercel").strip())
    assert command == installed.prefix() / "bin" / "tiercel"
    assert "segment" in installed.run(command, "--help")


def test_node_runs_though_python3_lacks_our_dependencies(installed):
    assert installed.run("python3", "-c", LOOK_FOR_NUMBA).strip() == "None"
    assert installed.start_and_interrupt("foreground") == 0
