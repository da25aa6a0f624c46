"""Every CUDA kernel, through the compiler and assembler that a GPU's launch would use."""

import importlib
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiercel

pytestmark = pytest.mark.ptx

ORIN, HOPPER = (8, 7), (9, 0)
SOURCE = Path(tiercel.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
    for path in sorted(SOURCE.rglob("*.py"))
    if "@cuda_kernel" in path.read_text()
]


@pytest.fixture
def build(monkeypatch):
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import devices

    # The one question that compiling asks of a device.
    device = SimpleNamespace(compute_capability=ORIN)
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: device)
    monkeypatch.setattr(devices, "get_context", lambda: SimpleNamespace(device=device))
    return lambda kernel, types: dispatcher._Kernel(kernel.function, types, **kernel.options)


def doubles_in(ptx):
    return re.findall(r"^\s*(?!\.reg)\S*\.f64.*", ptx, re.MULTILINE)


@pytest.mark.parametrize("module", MODULES)
def test_kernels_compile_for_orin_and_hopper_without_doubles(module, build):
    from tiercel.executors.cuda_kernel import KERNELS

    importlib.import_module(module)
    kernels = [each for each in KERNELS if each.function.__module__ == module]
    assert kernels
    for kernel in kernels:
        for signature in kernel.signatures:
            compiled = build(kernel, signature)
            for major, minor in (ORIN, HOPPER):
                ptx = compiled.inspect_asm((major, minor))
                assert f".target sm_{major}{minor}" in ptx
                assert not doubles_in(ptx), kernel.name
                assert ".extern .func" not in ptx, f"{kernel.name} needs a runtime library"
                assert compiled.library.get_cubin((major, minor)).code.startswith(b"\x7fELF")


def test_a_stray_double_is_noticed(build):
    import numba

    from tiercel.executors.cuda_kernel import CudaKernel

    def scale(values):
        values[0] = values[1] * 0.1

    compiled = build(CudaKernel(scale, (), {}), (numba.float32[::1],))
    assert doubles_in(compiled.inspect_asm(ORIN))
