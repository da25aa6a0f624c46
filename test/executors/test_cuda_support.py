import numba
import numpy as np
import pytest

import tiercel
from tiercel.errors import DeviceError
from tiercel.foreground import mixture

pytestmark = pytest.mark.cuda


@pytest.fixture
def stream():
    from tiercel.executors.cuda_stream import Stream

    return Stream("juggling")


def test_a_mirror_copies_only_the_rows_asked_for(stream):
    from tiercel.executors.cuda_stream import Mirror

    with stream.working():
        mirror = Mirror(stream, (5, 3), np.int32)
        mirror.host[:] = 7
        mirror.upload(2)
        stream.wait()
        mirror.host[:] = 1
        mirror.download(4)
        stream.wait()
    assert mirror.host.tolist() == [[level] * 3 for level in (7, 7, 0, 0, 1)]


def test_a_kernel_takes_only_what_it_was_declared_for(stream):
    from tiercel.executors.cuda_kernel import CudaKernel

    def fill(values, level):
        values[0] = level

    kernel = CudaKernel(fill, ((numba.float32[::1], numba.float32),), {})
    with stream.working():
        values = stream.zeros(1, np.float32)
        stream.launch(kernel, 1, 1, values, np.float32(3))
        stream.wait()
        assert values.copy_to_host().tolist() == [3]
    for cause, arguments in {
        "not declared": (values, 3.0),
        "host memory": (np.zeros(1, np.float32), np.float32(3)),
    }.items():
        with pytest.raises(DeviceError, match=f"juggling.*{cause}"), stream.working():
            stream.launch(kernel, 1, 1, *arguments)


@pytest.mark.gpu
def test_an_array_too_large_for_the_gpu_is_refused_with_the_figures(stream):
    with pytest.raises(DeviceError, match="needs 1048576 MiB"), stream.working():
        stream.zeros(2**40, np.uint8)


def test_an_executor_that_loses_its_input_is_not_trusted(monkeypatch):
    from tiercel.executors.cuda_stream import Mirror

    monkeypatch.setattr(Mirror, "upload", lambda _: None)
    monkeypatch.setattr(mixture, "_verify", mixture._verify.__wrapped__)
    with pytest.raises(DeviceError, match=r"disagrees with the CPU at warm-up \(masks"):
        tiercel.GaussianMixture(executor="cuda")
