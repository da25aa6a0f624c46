"""The trackers' drivers, through pynq on the simulated cores."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tiercel import KcfTracker, SiamRpnTracker, update_trackers
from tiercel.errors import DeviceError, NoHardwareError
from tiercel.evaluation.tracking_accuracy import load_tracking_sequences, score
from tiercel.executors import choice
from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.driver import Driver
from tiercel.frames.sources import open_source
from tiercel.models.dpu_network import Correlation, reference_correlate
from tiercel.models.errors import ModelError
from tiercel.models.model_file import BUNDLED, read_model
from tiercel.realtime.clock import StageClock
from tiercel.tracking import kcf, kv260_crop, kv260_relay, siamrpn
from tiercel.tracking.crop import Pixels
from tiercel.tracking.kv260_correlation import correlator_of, require_fit
from tiercel.tracking.kv260_crop import Order, cropper_of
from tiercel.tracking.patches import resample
from tracking.pictures import BACKGROUND, FIRST, follow, grey, picture, walk

SIM = "kv260_sim"
BOTH = pytest.mark.parametrize("make", [KcfTracker, SiamRpnTracker])


@pytest.fixture
def board():
    return open_board(SIM)


@pytest.fixture
def events(monkeypatch):
    """What the drivers do, in order."""

    def record(owner, name):
        def recorded(*given, **named):
            seen.append(name)
            return real(*given, **named)

        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, recorded)

    seen = []
    for owner, name in (Driver, "_launch"), (Driver, "_collect"), (kv260_crop, "_fetch"):
        record(owner, name)
    return seen


@pytest.mark.parametrize(
    "frame",
    [BACKGROUND, grey(BACKGROUND), BACKGROUND[::-1, ::2, ::-1], BACKGROUND[:1, :2]],
    ids=["colour", "grey", "strided", "tiny"],
)
def test_patches_are_the_cpus_however_they_fall_into_packets(board, frame):
    rng, wanted = np.random.default_rng(0), []
    for size in 1, 287, 2, 183, 183, 63, 17, 17, 17:
        center = rng.uniform(-0.1, 1.1, 2) * frame.shape[1::-1]
        spacing, fill = np.exp(rng.uniform(-3, 3)), rng.integers(0, 256, 3, np.uint8)
        wanted.append((Pixels.of(frame), center, spacing, size, fill))
    patches = cropper_of(board).cut([Order.square(*each) for each in wanted])
    for (patch,), each in zip(patches, wanted, strict=True):
        np.testing.assert_array_equal(patch[:, :, :3], resample(*each))


def test_the_next_packet_is_fetched_while_the_core_has_this_one(board, events):
    order = Order.square(Pixels.of(BACKGROUND), (9, 9), 1.0, 287, np.zeros(3, np.uint8))
    cropper_of(board).cut([order])
    assert events == ["_fetch", "_launch", "_fetch", "_collect", "_launch", "_collect"]


def test_the_correlations_of_every_variant_are_the_references(board):
    # ResNet-50 and MobileNetV2, its long-term form, AlexNet, the bundled model, and odd ones.
    shapes = (29, 5, 256), (29, 5, 512), (24, 4, 256), (21, 5, 64), (128, 3, 13), (1, 1, 1)
    rng = np.random.default_rng(0)
    jobs = [
        Correlation(*(rng.integers(-128, 128, (n, n, channels), np.int8) for n in sides), 7 + at)
        for at, (*sides, channels) in enumerate(shapes)
    ]
    for found, wanted in zip(correlator_of(board)(jobs), reference_correlate(jobs), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_kernel_beyond_the_cores_window_is_refused():
    model = read_model(BUNDLED)
    larger = replace(model.constants, template_size=model.constants.template_size + 16)
    with pytest.raises(ModelError, match="kernel of side 7"):
        require_fit(replace(model, constants=larger))


def test_siamrpn_follows_a_real_clip_exactly_as_its_integer_reference_does(data):
    (clip,) = (s for s in load_tracking_sequences(data / "tracking") if s.name == "Deer")
    with open_source(str(clip.source)) as source:
        frames = [frame.image for frame in itertools.islice(source, 16)]
    tracks = follow(SiamRpnTracker, frames, clip.truth[0], executor=SIM)
    assert tracks == follow(SiamRpnTracker, frames, clip.truth[0], executor="cpu", arithmetic="dpu")
    assert score([track.box for track in tracks], clip.truth[1:16]).auc > 0.6


def test_a_siamese_frame_takes_the_same_cycles_whatever_the_target_and_allocates_nothing(
    board, monkeypatch
):
    tracker, cycles = SiamRpnTracker(executor=SIM), set()
    monkeypatch.setattr(board, "allocate", None)
    for box in FIRST, (-24, -24, 48, 48), (20, 20, 2, 2), (-300, -300, 900, 900):
        tracker.start(picture(), box)
        before, clock = board.cycles, StageClock()
        tracker.update(picture(), clock)
        cycles.add(board.cycles - before)
    assert len(cycles) == 1
    assert cycles.pop() > 183**2 + 2 * 21**2 * 64 // 4
    assert list(clock.stages_ms) == ["preprocess", "backbone", "correlation", "head", "postprocess"]


def test_six_kcf_targets_need_no_more_transfers_than_one(events):
    counts = []
    for count in 1, 6:
        trackers = [KcfTracker(executor=SIM) for _ in range(count)]
        for tracker in trackers:
            tracker.start(picture(), FIRST)
        events.clear()
        update_trackers(trackers, picture())
        counts.append(events.count("_launch"))
    assert counts == [3, 3]


@BOTH
def test_threads_share_the_cores(make):
    def tracks(box):
        return follow(make, walk(3), box, executor=SIM)

    boxes = FIRST, (10, 10, 50, 70), (230, 150, 70, 40)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(tracks, boxes)) == list(map(tracks, boxes))


@pytest.mark.parametrize(
    ("make", "core"),
    [(KcfTracker, "crop"), (SiamRpnTracker, "crop"), (SiamRpnTracker, "correlation")],
)
def test_a_core_that_disagrees_with_the_cpu_is_refused(make, core, monkeypatch):
    def send(relay, words, into, **settings):
        if relay._driver.layout.name == core:
            relay.packet[words // 3 : words // 3 + 64] ^= 0x404040
        real(relay, words, into, **settings)

    real = kv260_relay.Relay.send
    monkeypatch.setattr(kv260_relay.Relay, "send", send)
    kcf._shared.cache_clear()
    siamrpn._shared_on_kv260.cache_clear()
    with pytest.raises(DeviceError, match="disagrees with the CPU"):
        make(executor=SIM)


@BOTH
def test_the_executor_is_named_and_auto_never_takes_the_simulator(make):
    assert make(executor=SIM).executor == SIM
    assert make().executor != SIM


def test_auto_looks_for_a_board_only_for_siamrpn_with_a_compiled_model(monkeypatch, tmp_path):
    def find():
        looks.append(1)
        raise NoHardwareError("no board")

    looks = []
    monkeypatch.setitem(choice._FINDERS, "kv260", find)
    KcfTracker(), SiamRpnTracker(arithmetic="dpu")
    assert not looks
    assert SiamRpnTracker(arithmetic="dpu", dpu_folder=str(tmp_path)).executor == "cpu"
    assert looks
