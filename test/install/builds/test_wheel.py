"""pip's way: a wheel from a git URL, installed somewhere else. An sdist fills the repository."""

import csv
import shutil
import sys
import zipfile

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

LOCK = ROOT / "requirements" / "locks" / "demo.txt"


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    # A copy without egg-info, whose list of files would hide a gap in MANIFEST.in.
    ignore = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "install", "tiercel-demo*"
    )
    source = shutil.copytree(ROOT, folder / "source", ignore=ignore)
    build = f"from setuptools.build_meta import build_sdist; build_sdist({str(folder)!r})"
    run(sys.executable, "-c", build, cwd=source)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture(scope="module")
def git_url(sdist):
    """Of the files that both the sdist and git keep, so that one build finds the gaps in either."""
    run("tar", "-xf", sdist, cwd=sdist.parent)
    repository = sdist.with_name(sdist.name.removesuffix(".tar.gz"))
    shutil.copy(ROOT / ".gitignore", repository)
    author = "-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false"
    for command in ("init", "add .", f"{author} commit --message=All"):
        run("git", *command.split(), cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module")
def wheel(git_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "scratch").mkdir()
    environment = fresh_environment(TMPDIR=str(folder / "scratch"))
    pip_wheel = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir"]
    run(*pip_wheel, "--wheel-dir", folder, git_url, env=environment)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    venv = tmp_path_factory.mktemp("user") / "my venv"
    run(sys.executable, "-m", "venv", venv)
    python = venv / "bin" / "python"
    run(python, "-m", "pip", "install", "--constraint", LOCK, wheel)
    return Installation(python, fresh_environment(AMENT_PREFIX_PATH=str(venv)))


def test_wheel_names_no_folder_of_its_build(wheel):
    folders = [str(wheel.parent).encode(), sys.prefix.encode()]
    with zipfile.ZipFile(wheel) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    assert [name for name, data in contents.items() if any(f in data for f in folders)] == []


def test_messages_built_with_numpy_2_travel_with_the_locked_numpy(installed):
    assert installed.round_trip().items() >= UPSTREAM_HASHES.items()


def test_ros_and_the_library_find_the_same_files(installed):
    share = installed.prefix() / "share" / PACKAGE
    assert installed.share_directory() == share
    assert shared_files(share) == shared_files(ROOT)


def test_the_bundled_model_is_in_the_wheel(installed):
    assert installed.evaluate("tiercel", "SiamRpnTracker().executor") == "cpu"


def test_the_cores_and_their_harness_are_in_the_wheel(wheel):
    sources = [
        path for path in (ROOT / "hw/tiercel_hw").rglob("*") if path.suffix in (".py", ".cpp")
    ]
    with zipfile.ZipFile(wheel) as archive:
        assert {str(path.relative_to(ROOT / "hw")) for path in sources} <= set(archive.namelist())


def test_the_demo_runs(installed, tmp_path):
    command = installed.python.with_name("tiercel")
    run(command, "demo", "--duration", "2", env=fresh_environment(), cwd=tmp_path)
    with (tmp_path / "tiercel-demo" / "timing.csv").open() as file:
        nodes = {row["node"] for row in csv.DictReader(file)}
    assert nodes == {"foreground", "tracker", "initializer"}
    for name in ("annotated.mp4", "report.html"):
        assert (tmp_path / "tiercel-demo" / name).stat().st_size


def test_node_runs(installed):
    assert installed.start_and_interrupt("foreground") == 0
