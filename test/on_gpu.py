"""All that needs a GPU: `PYTHONPATH=src python3 test/on_gpu.py`. It needs no ROS or data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tiercel.cli import console
from tiercel.detection.cuda import open_provider
from tiercel.errors import ExecutorError
from tiercel.evaluation import cuda_bench
from tiercel.executors.cuda_device import open_cuda, simulating
from tiercel.executors.machine import describe_machine

TESTS = Path(__file__).parent


def main():
    # Without these refusals, every test would skip or be simulated, and seem to pass.
    if simulating():
        return "this needs a real GPU: unset NUMBA_ENABLE_CUDASIM"
    # Numba finds a toolkit's compiler library by these names, and not through PATH.
    if (nvcc := shutil.which("nvcc")) and not os.environ.keys() & {"CUDA_HOME", "CUDA_PATH"}:
        os.environ["CUDA_HOME"] = str(Path(nvcc).resolve().parent.parent)
    try:
        console.say("; ".join([open_cuda(), *describe_machine().values()]))
    except ExecutorError as error:
        return str(error)
    paths = [TESTS / "conformance", *sorted(TESTS.glob("*/test_cuda*.py"))]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "cuda", *paths]
    failed = subprocess.call(command)
    for result in cuda_bench.measure():
        if isinstance(result, Exception):
            console.warn(f"a benchmark failed: {result}")
            failed = 1
        else:
            console.show(result)
    try:
        open_provider()
    except ExecutorError as error:
        console.warn(f"The detector was NOT tested: {error}")
    return failed and "there were failures: see above"


if __name__ == "__main__":
    sys.exit(main())
