import os
import subprocess
import sys

import numpy as np
import pytest

from tiercel.errors import DeviceError, ExecutorError
from tiercel.executors.agreement import Tolerance, check_against_cpu
from tiercel.executors.choice import choose_executor
from tiercel.executors.cuda_device import check_memory, check_versions
from tiercel.executors.cuda_driver import Gpu

WITHOUT_A_GPU = {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0"}


def python(*arguments, **environment):
    environment = os.environ | WITHOUT_A_GPU | {"COLUMNS": "1000"} | environment
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("simulator", ["0", "1"])
def test_without_a_gpu_auto_takes_the_cpu_and_imports_nothing_of_cuda(simulator):
    code = (
        "import sys, tiercel; print(tiercel.GaussianMixture().executor,"
        "{'numba.cuda', 'cuda', 'torch'} & set(sys.modules))"
    )
    run = python("-c", code, NUMBA_ENABLE_CUDASIM=simulator)
    assert (run.stdout, run.stderr) == ("cpu set()\n", "")


def test_a_missing_gpu_is_an_error_and_the_doctor_gives_the_same_advice():
    run = python("-c", "import tiercel; tiercel.GaussianMixture(executor='cuda')")
    _, found, advice = run.stderr.strip().rpartition(
        "no cuda executor for foreground segmentation: "
    )
    assert found
    assert ".[cuda]" in advice or "NVIDIA driver" in advice
    assert advice in python("-m", "tiercel", "doctor").stdout


def test_auto_says_why_it_passes_over_an_executor_and_never_takes_a_simulator(caplog):
    def unready():
        raise ExecutorError("load the bitstream")

    arguments = ("abacus_sim", "abacus", "cpu"), "juggling"
    assert choose_executor("auto", *arguments) == "abacus"
    assert choose_executor("auto", *arguments, {"abacus": unready}) == "cpu"
    assert "load the bitstream" in caplog.text
    with pytest.raises(ExecutorError, match="no abacus executor for juggling: load the bitstream"):
        choose_executor("abacus", *arguments, {"abacus": unready})
    with pytest.raises(ExecutorError, match="this release has no cuda executor"):
        choose_executor("cuda", *arguments)


def test_auto_gives_up_on_an_accelerator_that_fails_its_trial_once_for_each_subject(caplog):
    tried = []

    def prepare(name):
        tried.append(name)
        if name == "abacus":
            raise DeviceError("it disagrees with the CPU")

    arguments = ("abacus", "cpu"), "knitting"
    for subject in "aab":
        assert choose_executor("auto", *arguments, prepare=prepare, subject=subject) == "cpu"
    assert tried == ["abacus", "cpu", "cpu", "abacus", "cpu"]
    assert caplog.text.count("knitting does without abacus: it disagrees") == 2
    with pytest.raises(DeviceError, match="disagrees"):
        choose_executor("abacus", *arguments, prepare=prepare, subject="a")


@pytest.mark.parametrize(
    ("capability", "driver", "cause"),
    [((8, 7), (12, 6), r"runs CUDA 12\.6 at most.*cu12"), ((6, 1), (13, 0), r"6\.1.*needs 7\.5")],
)
def test_an_old_driver_or_gpu_is_named(capability, driver, cause):
    compiler = (13, 5), [(7, 5), (8, 7), (9, 0)]
    check_versions(Gpu("Orin", (8, 7), (13, 0), 2**33), *compiler)
    with pytest.raises(ExecutorError, match=cause):
        check_versions(Gpu("Orin", capability, driver, 2**33), *compiler)


def test_too_little_memory_is_named_with_the_figures():
    check_memory(2**20, 2**20, "juggling")
    with pytest.raises(DeviceError, match=r"juggling needs 200 MiB .* 64 MiB are free"):
        check_memory(200 * 2**20, 64 * 2**20, "juggling")


@pytest.mark.parametrize(
    ("found", "tolerance", "problem"),
    [
        ([1, 2, 3, 100], Tolerance(), None),
        ([1, 2, 3, 101], Tolerance(), "1 of 4 values differ"),
        ([1.4, 2, 3, 101], Tolerance(0.5, 0.01), None),
        ([1.6, 2, 3, 101], Tolerance(0.5, 0.01), "1 of 4"),
        ([9, 2, 3, 100], Tolerance(outliers=0.25), None),
        ([9, 9, 3, 100], Tolerance(outliers=0.25), "2 of 4"),
        ([np.nan, 2, 3, 100], Tolerance(outliers=0.25), "not finite"),
        ([1], Tolerance(absolute=1000), "shape"),
    ],
)
def test_a_result_is_held_against_the_cpus(found, tolerance, problem):
    results = {"cpu": {"x": [1, 2, 3, 100]}, "cuda": {"x": found}}
    arguments = "juggling", "cuda", results.get, {"x": tolerance}
    if problem:
        with pytest.raises(DeviceError, match=f"juggling on cuda disagrees.*{problem}"):
            check_against_cpu(*arguments)
    else:
        check_against_cpu(*arguments)
