"""Uses an installed Tiercel from outside, as the ROS tools do."""

import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = "tiercel_perception"
MESSAGE_TYPES = ["vision_msgs/Detection2DArray", "tf2_msgs/TFMessage", f"{PACKAGE}/Timing"]
UPSTREAM_HASHES = {
    "vision_msgs/Detection2DArray": (
        "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    ),
    "tf2_msgs/TFMessage": "RIHS01_e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
}


def fresh_environment(**extra):
    """Return our environment, less what ties it to this interpreter's ROS wheels."""
    ours = {"AMENT_PREFIX_PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE"}
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    return environment | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"} | extra


def run(*command, env=None, cwd=None):
    """Return a command's output; it must succeed."""
    done = subprocess.run(
        command,
        env=env or fresh_environment(),
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shared_files(folder):
    """Return the names of the launch and config files under a folder."""
    paths = [*folder.glob("launch/*"), *folder.glob("config/*")]
    return {str(path.relative_to(folder)) for path in paths if path.is_file()}


@dataclass
class Installation:
    python: Path
    environment: dict

    def run(self, *command):
        return run(*command, env=self.environment)

    def evaluate(self, module, call):
        return self.run(self.python, "-c", f"import {module}; print({module}.{call})").strip()

    def prefix(self, package=PACKAGE):
        return Path(self.evaluate("ament_index_python", f"get_package_prefix({package!r})"))

    def share_directory(self):
        return Path(self.evaluate("tiercel.ros.share", "share_directory()"))

    def round_trip(self, types=MESSAGE_TYPES):
        """Publish and receive each type, and return the type hashes that DDS announced."""
        output = self.run(self.python, Path(__file__).with_name("round_trip.py"), *types)
        return dict(line.split() for line in output.splitlines() if " RIHS01_" in line)

    def start_and_interrupt(self, node):
        """Run a node until it is active, press Ctrl-C, and return its exit status."""
        executable = self.prefix() / "lib" / PACKAGE / node
        command = [executable, "--ros-args", "-r", f"__ns:=/install_{os.getpid()}"]
        with tempfile.NamedTemporaryFile() as file:
            log = Path(file.name)
            process = subprocess.Popen(command, env=self.environment, stdout=file, stderr=file)
            try:
                deadline = time.monotonic() + 180  # the first start compiles the kernels
                while "active" not in log.read_text():
                    assert process.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.1)
                process.send_signal(signal.SIGINT)
                return process.wait(30)
            finally:
                process.kill()
                process.wait()
