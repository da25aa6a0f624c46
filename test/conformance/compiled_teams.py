"""Run the KCF kernel's own rules at full size without a GPU.

The simulator takes a minute for one frame of one target. Here Numba compiles `run_job` for the
CPU instead, as a team of one, and it works on the simulated device's memory.
"""

import functools

import numba

from tiercel.executors.cuda_device import simulating


@functools.cache
def _compiled():
    from tiercel.tracking.cuda.tasks import run_job

    return numba.njit(error_model="numpy", _nrt=False)(run_job)


def compile_teams(patch):
    """`patch` is a `pytest.MonkeyPatch`. On a real GPU this does nothing."""
    if not simulating():
        return
    from tiercel.executors.cuda_stream import Stream

    def launch(_stream, kernel, blocks, _threads, *arguments):
        kernel.compiled_for(arguments)  # refuses other types than a GPU's kernel has
        frame, *shape, first, jobs, memory = (getattr(each, "_ary", each) for each in arguments)
        for order in jobs[first : first + blocks][::-1]:  # blocks may not rely on their order
            _compiled()(frame, tuple(shape), order, memory, 0, 1)

    patch.setattr(Stream, "launch", launch)
