import os
import subprocess
import sys
from pathlib import Path

import pytest

from tiercel.evaluation import cuda_bench


@pytest.mark.parametrize(
    ("simulator", "causes"), [("1", ["real GPU"]), ("0", ["NVIDIA driver", ".[cuda]"])]
)
def test_it_fails_without_a_real_gpu(simulator, causes):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": simulator}
    command = [sys.executable, Path(__file__).parents[1] / "on_gpu.py"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout) == (1, "")
    assert any(cause in run.stderr for cause in causes)


@pytest.mark.cuda
def test_its_benchmarks_run_on_small_inputs(monkeypatch):
    monkeypatch.setattr(cuda_bench, "_ROUNDS", 1)
    monkeypatch.setattr(cuda_bench, "_BUSY_FRAMES", range(2))
    rows = [*cuda_bench.foreground(9, 5), *cuda_bench.initializer(9, 1)]
    assert [target for _, _, target in rows if target] == [0.15, 1, 0.5]
