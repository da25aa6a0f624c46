import importlib
import os
import re
import subprocess
import sys
import threading

import cv2
import numba
import numpy as np
import pytest
from llvmlite import binding as llvm

import tiercel
from tiercel.executors.compile import INLINED
from tiercel.executors.threads import run_in_parts, thread_count
from tiercel.foreground import cpu
from tiercel.foreground.pixel_rule import Constants


@pytest.fixture(autouse=True)
def default_threads():
    yield
    tiercel.set_threads(0)


def test_parts_cover_the_work_once_within_the_thread_limit():
    rng = np.random.default_rng(0)
    for threads, size, smallest in rng.integers(1, (5, 500, 60), (100, 3)).tolist():
        tiercel.set_threads(threads)
        visits, workers = np.zeros(size), set()

        def work(start, stop, visits=visits, workers=workers):
            visits[start:stop] += 1
            workers.add(threading.get_ident())

        run_in_parts(work, size, smallest)
        assert (visits == 1).all()
        assert len(workers) <= threads


def test_one_limit_reaches_opencv_too():
    tiercel.set_threads(1)
    assert (thread_count(), cv2.getNumThreads()) == (1, 1)
    with pytest.raises(tiercel.SettingError, match="threads must be"):
        tiercel.set_threads(-1)


def test_a_cached_kernel_notices_a_change_in_a_rule_it_inlines(tmp_path):
    (tmp_path / "entry.py").write_text(
        "from tiercel.executors.compile import kernel\nfrom part import part\n"
        "@kernel\ndef entry():\n    return part()\n"
    )
    for answer in (1, 22):
        (tmp_path / "part.py").write_text(
            f"from tiercel.executors.compile import rule\n@rule\ndef part():\n    return {answer}\n"
        )
        command = [sys.executable, "-c", "import entry; print(entry.entry())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == answer


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (tmp_path / "uncached.py").write_text(
        "from tiercel.executors.compile import kernel\n@kernel\ndef five():\n    return 5\n"
    )
    (tmp_path / "__pycache__").touch()  # a file in the way stops root as well
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("uncached").five() == 5


@pytest.mark.slow
def test_the_kernel_gives_the_same_masks_without_wide_vector_units(tmp_path):
    code = (
        "import numpy as np, sys, tiercel\n"
        "rng, model = np.random.default_rng(0), tiercel.GaussianMixture(precision=16)\n"
        "frames = rng.integers(100, 125, (40, 9, 31, 3), dtype=np.uint8)\n"
        "sys.stdout.buffer.write(np.array([model.apply(each) for each in frames]).tobytes())"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    native, plain = (
        np.frombuffer(
            subprocess.check_output([sys.executable, "-c", code], env=os.environ | extra), np.uint8
        )
        for extra in ({}, generic)
    )
    assert set(native) == {0, 127, 255}
    assert np.mean(native == plain) > 0.995


@pytest.mark.slow
def test_the_mixture_kernel_lowers_to_neon():
    bytes_ = numba.uint8[::1]
    constants = numba.typeof(Constants(*[np.float32(1)] * 10, True))
    state = numba.uint16[::1], bytes_, numba.typeof((0, 0, 0))
    signature = *state, bytes_, numba.int64, bytes_, numba.int64, numba.int64, constants
    compiled = numba.njit(signature, **INLINED)(cpu._update_tiles.py_func)

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine("cortex-a53")
    module = llvm.parse_assembly(compiled.inspect_llvm(signature))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assembly = machine.emit_assembly(module)
    assert len(re.findall(r"fml[as]\s+v\d+\.4s", assembly)) >= 16
    assert not re.findall(r"fdiv\s+s\d+", assembly)
