"""The pip build. colcon ignores this file and takes CMakeLists.txt."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from setuptools import Command, Distribution, setup

ROOT = Path(__file__).resolve().parent
HAS_ROS_WHEELS = sys.platform == "linux" and platform.machine() == "x86_64"
MESSAGE_PACKAGES = ("tiercel_perception", "tf2_msgs", "vision_msgs")
# These serve colcon workspaces, and name the folders of the build.
WORKSPACE_FILES = ("cmake", "environment", "local_setup.*", "*.dsv", "parent_prefix_path")


def ros_prefix() -> Path:
    """Return the prefix that holds the ROS wheels: under pip, a temporary one."""
    spec = find_spec("ament_package")
    if spec is None or spec.origin is None:
        sys.exit("Building the messages needs the packages in requirements/build.txt.")
    return Path(spec.origin).parents[4]


def build_ros_package(work: Path) -> Path:
    """Build and install with CMake under `work`, and return the install prefix."""
    build, prefix = work / "cmake", work / "install"
    shutil.rmtree(prefix, ignore_errors=True)
    ros = str(ros_prefix())
    environment = os.environ | {"AMENT_PREFIX_PATH": ros, "CMAKE_PREFIX_PATH": ros}
    environment.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count() or 1))
    options = [
        "-DTIERCEL_WHEEL=ON",
        "-DBUILD_TESTING=OFF",
        f"-DCMAKE_INSTALL_PREFIX={prefix}",
        f"-DPython3_EXECUTABLE={sys.executable}",
    ]
    for step in (["-S", ROOT, "-B", build, *options], ["--build", build], ["--install", build]):
        subprocess.run(["cmake", *step], env=environment, check=True)
    return prefix


class InstallRosPackage(Command):
    """Lay the package out as the ROS wheels do, so that the same library path serves both."""

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass

    def run(self) -> None:
        install = self.get_finalized_command("install")
        data, modules = Path(install.install_data), Path(install.install_platlib)
        if not HAS_ROS_WHEELS:
            share = data / "share" / "tiercel_perception"
            for name in ("config", "launch"):
                copy_tree(ROOT / name, share / name)
            shutil.copy(ROOT / "package.xml", share)
            return

        with tempfile.TemporaryDirectory() as scratch:
            # The Makefile names a lasting folder, so that a rebuild compiles only what changed.
            prefix = build_ros_package(Path(os.environ.get("TIERCEL_BUILD_DIR", scratch)))
            copy_tree(prefix / "share", data / "share", *WORKSPACE_FILES)
            copy_tree(prefix / "lib", data / "lib", "python3*")
            for name in MESSAGE_PACKAGES:
                (generated,) = prefix.glob(f"**/*-packages/{name}")
                copy_tree(generated, modules / name, "*.c")


def copy_tree(source: Path, destination: Path, *ignored: str) -> None:
    """Copy a folder, less its bytecode and the names that match `ignored`."""
    ignore = shutil.ignore_patterns("__pycache__", *ignored)
    shutil.copytree(source, destination, ignore=ignore, dirs_exist_ok=True)


class RosDistribution(Distribution):
    """Tell setuptools of the files that only InstallRosPackage knows."""

    def has_data_files(self) -> bool:
        return True

    has_data = has_data_files  # the name that an editable install asks for

    def has_ext_modules(self) -> bool:
        return HAS_ROS_WHEELS


setup(
    distclass=RosDistribution,
    cmdclass={"install_data": InstallRosPackage},
    setup_requires=(ROOT / "requirements" / "build.txt").read_text().splitlines(),
)
