"""The trackers on each accelerator against the CPU, with many targets in one batch."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from conformance.compiled_teams import compile_teams
from tiercel import Box, KcfTracker, SiamRpnTracker, update_trackers
from tiercel.errors import DeviceError
from tiercel.evaluation import cuda_tracking_bench
from tiercel.evaluation.tracking_bench import swaying_targets
from tiercel.executors.cuda_device import simulating
from tiercel.pipeline.node_settings import TargetSettings
from tiercel.pipeline.targets import Targets
from tiercel.realtime.clock import StageClock
from tiercel.tracking import kcf
from tiercel.tracking.presets import PRESETS
from tracking.pictures import BACKGROUND, FIRST, LOST, OCCLUDED, TRACKING, grey, picture, walk

ON_CUDA, ON_KV260 = pytest.mark.cuda, pytest.mark.kv260
KCF_EXECUTORS = [
    pytest.param("cuda", marks=ON_CUDA),
    pytest.param("kv260_sim", marks=ON_KV260),
    pytest.param("kv260", marks=[ON_KV260, pytest.mark.board]),
]

AWKWARD_BOXES = [
    FIRST,
    (140.5, 80.25, 31, 77),
    (110, 105, 101, 23),
    (-24, 100, 48, 48),
    (300, 220, 40, 40),
    (20, 20, 2, 2),
    (10, 200, 300, 1),
    (-300, -300, 900, 900),
]


@pytest.fixture
def full_size(monkeypatch):
    compile_teams(monkeypatch)


@pytest.fixture(params=KCF_EXECUTORS)
def accelerator(request):
    if request.param == "cuda":
        request.getfixturevalue("full_size")
    return request.param


@pytest.fixture(params=[*KCF_EXECUTORS, pytest.param("siamrpn", marks=ON_KV260)])
def conforming(request):
    """Follows boxes through frames, and compares the tracks with the CPU's."""
    if request.param == "siamrpn":
        return assert_siamrpn_is_exact
    if request.param == "cuda":
        request.getfixturevalue("full_size")
    return partial(assert_conforms, request.param)


@pytest.fixture
def calls(full_size, monkeypatch):
    """What is asked of the device, in order."""
    from tiercel.executors.cuda_stream import Stream
    from tiercel.tracking.cuda.device import Device

    def record(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: seen.append(name) or real(*given))

    seen = []
    for owner, name in (Stream, "launch"), (Stream, "wait"), (Device, "_upload"):
        record(owner, name)
    return seen


def strided(frame):
    return frame[::-1, :-3, ::-1]


def started(executor, frame, boxes, make=KcfTracker, **changes):
    trackers = [make(executor=executor, **changes) for _ in boxes]
    for tracker, box in zip(trackers, boxes, strict=True):
        tracker.start(frame, box)
    return trackers


def followed(executor, frames, boxes, **changes):
    trackers = started(executor, frames[0], boxes, **changes)
    return [track for frame in frames[1:] for track in update_trackers(trackers, frame)]


def assert_alike(found, wanted, pixels=0.25, confidence=0.02):
    assert [each.state for each in found] == [each.state for each in wanted]
    for track, truth in zip(found, wanted, strict=True):
        assert track.box == pytest.approx(tuple(truth.box), abs=pixels, rel=2e-3)
        assert track.confidence == pytest.approx(truth.confidence, abs=confidence)


def assert_siamrpn_is_exact(frames, boxes, **changes):
    tracks = followed("kv260_sim", frames, boxes, make=SiamRpnTracker, **changes)
    wanted = followed("cpu", frames, boxes, make=SiamRpnTracker, arithmetic="dpu", **changes)
    assert tracks == wanted
    return tracks


def assert_conforms(executor, frames, boxes, **changes):
    tracks = followed(executor, frames, boxes, **changes)
    assert_alike(tracks, followed("cpu", frames, boxes, **changes))
    return tracks


@ON_CUDA
@pytest.mark.timeout(900)  # it includes compiling
def test_the_kernel_follows_one_target_while_it_searches_for_another(monkeypatch):
    """Small enough for the simulator, whose threads meet at the kernel's barriers."""
    with pytest.MonkeyPatch.context() as patch:
        compile_teams(patch)
        KcfTracker(executor="cuda")
    default = PRESETS["default"]
    scale, _, turn = (
        replace(each, samples=5, cells=12) for each in (default.scale, *default.other_axes)
    )
    small = replace(default, cells=168, scale=scale, other_axes=(turn,))
    monkeypatch.setitem(PRESETS, "default", small)
    frames = [picture(), picture(163, 118, 1.04, 1.04, 0.05), picture(165, 117)]
    for frame in frames[1:]:
        frame[:, :100] = 90
    frames = [frame[:201, :317] for frame in frames]
    boxes = (140, 96, 40, 49), (-5, 30, 61, 37)
    tracks = assert_conforms("cuda", frames, boxes, search_windows=0)
    assert [track.state for track in tracks] == [TRACKING, OCCLUDED] * 2


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("convert", [np.asarray, grey, strided])
def test_targets_of_any_shape_share_a_batch(accelerator, preset, convert):
    frames, count = [convert(each) for each in walk(4)], len(AWKWARD_BOXES)
    found, wanted = (
        followed(each, frames, AWKWARD_BOXES, preset=preset) for each in (accelerator, "cpu")
    )
    first_step = 0.1 if accelerator == "cuda" else 0.25  # the crop core samples in fixed point
    assert_alike(found[:count], wanted[:count], pixels=first_step)
    # In a box that is half target and half ground, any change of rounding grows, on the CPU too.
    assert_alike(found, wanted, pixels=1, confidence=0.1)


@ON_KV260
@pytest.mark.parametrize("convert", [np.asarray, grey, strided])
def test_siamrpns_targets_of_any_shape_share_a_batch(convert):
    assert_siamrpn_is_exact([convert(each) for each in walk(2)], AWKWARD_BOXES)


def test_a_target_that_turns_grows_and_jumps(conforming):
    frames = [picture(160 + 14 * (n // 5), 120, 1.02**n, 1.01**n, 0.04 * n) for n in range(20)]
    box = conforming(frames, [FIRST])[-1].box
    assert math.dist(box.center, (202, 120)) < 4
    assert min(box[2:]) > 55


def test_one_target_is_lost_and_found_while_another_is_followed(conforming):
    frames = [picture()] * 4 + [BACKGROUND] * 8 + [picture(200, 150)] * 12
    tracks = conforming(frames, [FIRST, (10, 10, 50, 70)], occluded_frames=4)
    assert {track.state for track in tracks[1::2]} == {TRACKING}
    states = [tracks[2 * frame].state for frame in (0, 4, 9, -1)]
    assert states == [TRACKING, OCCLUDED, LOST, TRACKING]


def test_frames_may_change_between_colour_and_grey(conforming):
    conforming([grey(each) if n // 3 % 2 else each for n, each in enumerate(walk(9))], [FIRST])


@pytest.mark.parametrize("shape", [(1, 1), (1, 50, 3), (2, 2, 1)])
def test_tiny_frames(conforming, shape):
    conforming([np.full(shape, 70, np.uint8)] * 3, [(0, 0, 12, 12)])


@ON_CUDA
def test_results_repeat_alone_on_threads_and_in_used_memory(full_size):
    frames, boxes = walk(5), AWKWARD_BOXES[:3]
    together = followed("cuda", frames, boxes)
    device = kcf._shared(KcfTracker(executor="cuda").executor)._device
    with device._stream.working():
        device._memory.write(0, np.full(device._memory.array.size, np.nan, np.float32))
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda box: followed("cuda", frames, [box]), boxes))
    assert alone == [together[index::3] for index in range(3)]


@ON_CUDA
def test_memory_grows_under_running_targets_and_is_given_back(full_size):
    kcf._shared.cache_clear()
    frames, (first,) = walk(3), started("cuda", picture(), [FIRST])
    memory, sizes = first._filters._device._memory, []
    sizes.append(memory.array.size)
    for _ in range(3):
        started("cuda", frames[0], [FIRST] * 12)
        sizes.append(memory.array.size)
    assert sizes[0] < sizes[1] == sizes[3]
    assert [first.update(frame) for frame in frames[1:]] == followed("cuda", frames, [FIRST])


@ON_CUDA
def test_a_frame_is_sent_once_and_70_targets_need_no_more_launches_than_one(calls):
    frames, boxes = swaying_targets((643, 481), 30, 70, 20)
    counts = []
    for some in boxes[:1], boxes:
        trackers = started("cuda", frames[0], some)
        calls.clear()
        tracks = update_trackers(trackers, frames[1])
        counts.append([calls.count(name) for name in ("_upload", "launch", "wait")])
    assert counts == [[1, 4, 4]] * 2
    assert_alike(tracks, followed("cpu", frames[:2], boxes))


@ON_CUDA
def test_a_nodes_targets_come_go_and_catch_up_in_batches(calls):
    def reports(executor):
        settings = TargetSettings(initial_boxes="136,96,48,48; 10,10,50,70")
        targets = Targets(settings, lambda: KcfTracker(executor=executor), pytest.fail)
        for number, frame in enumerate(walk(8), 1):
            if number == 5:
                targets.stop(2)
                targets.start(Box(230, 150, 70, 40), stamp_ns=2)
                targets.start(Box(30, 150, 33, 45), stamp_ns=3)
            calls.clear()
            yield from targets.update(frame, number, StageClock())

    wanted, found = list(reports("cpu")), list(reports("cuda"))
    assert calls.count("_upload") == 1
    assert [each.id for each in found] == [1, 2] * 4 + [1, 3, 4] * 4
    assert_alike([each.track for each in found], [each.track for each in wanted])


@ON_CUDA
def test_a_device_that_disagrees_with_the_cpu_is_refused(full_size, monkeypatch):
    from tiercel.tracking.cuda import filters

    directions = filters.heading_directions()
    monkeypatch.setattr(filters, "heading_directions", lambda: directions // 3)
    kcf._shared.cache_clear()
    with pytest.raises(DeviceError, match="disagrees with the CPU"):
        KcfTracker(executor="cuda")


@ON_CUDA
def test_the_executor_is_named_and_auto_stays_on_the_cpu(full_size):
    assert KcfTracker(executor="cuda").executor == ("cuda_sim" if simulating() else "cuda")
    assert KcfTracker().executor == "cpu"


@ON_CUDA
def test_the_benchmark_runs(full_size):
    assert all(row[1] > 0 for row in cuda_tracking_bench.kcf(count=2, length=4))
