"""Time the CUDA executors beside their targets for an H100.

Every time is on the host's clock and ends with a wait for the device.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from tiercel.errors import ExecutorError, TiercelError
from tiercel.evaluation.interleaving import median_ms
from tiercel.evaluation.scene import RenderedScene
from tiercel.evaluation.table import NO_TARGET, Table, TimedRow
from tiercel.executors.cuda_device import open_cuda, simulating
from tiercel.foreground.mixture import GaussianMixture, frame_constants
from tiercel.image import Image
from tiercel.initialization.cpu import CpuSteps
from tiercel.initialization.trial import Trial

_ROUNDS = 9
_BUSY_FRAMES = range(90, 130)  # of the rendered scene: robots and their shadows move


def measure() -> Iterator[Table | TiercelError]:
    """A table for each algorithm, or why there is none."""
    if simulating():
        raise ExecutorError("the simulator's times say nothing: unset NUMBA_ENABLE_CUDASIM")
    device = open_cuda()
    from tiercel.evaluation import cuda_tracking_bench

    for rows in (foreground, initializer, cuda_tracking_bench.kcf, cuda_tracking_bench.siamrpn):
        try:
            yield Table(device, ("work", "median_ms", "h100_target_ms"), list(rows()))
        except TiercelError as error:
            yield error


def foreground(width: int = 1920, height: int = 1080) -> list[TimedRow]:
    scene = RenderedScene(width, height)
    frames = [scene.render(index).image for index in _BUSY_FRAMES]

    def whole(executor: str) -> float:
        model = GaussianMixture(executor=executor)
        clip = itertools.cycle(frames)
        return median_ms(lambda: model.apply(next(clip)), _ROUNDS * len(frames))

    name = f"foreground, {width}x{height}, 32 bits, shadows"
    return [
        (f"{name}, on the device", _on_the_device(frames), 0.15),
        (f"{name}, with copies", whole("cuda"), 1.0),
        (f"{name}, on the CPU", whole("cpu"), NO_TARGET),
    ]


def initializer(keypoints: int = 2000, hypotheses: int = 200) -> list[TimedRow]:
    from tiercel.initialization.cuda import CudaSteps

    trial, gpu, cpu = Trial(keypoints, hypotheses), CudaSteps(), CpuSteps()
    name = f"Normalize, matching and scoring, {keypoints} keypoints, 3 x {hypotheses} models"
    return [
        (name, median_ms(lambda: trial.run(gpu), 20 * _ROUNDS), 0.5),
        (f"{name}, on the CPU", median_ms(lambda: trial.run(cpu), 20 * _ROUNDS), NO_TARGET),
    ]


def _on_the_device(frames: list[Image]) -> float:
    """Launches are queued back to back, so this is the longer of a kernel and a launch."""
    from tiercel.executors.cuda_stream import Mirror
    from tiercel.foreground.cuda import CudaMixture

    model, settings = CudaMixture(frames[0].shape, 32), GaussianMixture().settings
    stream, constants = model.stream, frame_constants(settings, 1 / settings.history, 1)
    with stream.working():
        mirrors = [Mirror(stream, frame.size, np.uint8) for frame in frames]
        for mirror, frame in zip(mirrors, frames, strict=True):
            mirror.host[:] = frame.ravel()
            mirror.upload()

        def clip() -> None:
            for mirror in mirrors:
                model.queue_update(mirror.device, constants)
            stream.wait()

        return median_ms(clip, _ROUNDS) / len(frames)
