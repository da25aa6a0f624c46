"""SiamRPN++ on CUDA against the CPU. Without a GPU, PyTorch runs the same lines on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models.made_up import CONSTANTS, error, float_model, pairs, plain_float
from tiercel import KcfTracker, SettingError, SiamRpnTracker, update_trackers
from tiercel.errors import DeviceError
from tiercel.evaluation import cuda_tracking_bench
from tiercel.models.cuda_network import CudaNetwork
from tiercel.models.model import Weights
from tiercel.models.model_file import write_model
from tiercel.models.torch_layers import TorchLayers
from tiercel.realtime.clock import StageClock
from tiercel.tracking.batch import Batch
from tiercel.tracking.cuda.searcher import CudaSearcher
from tiercel.tracking.searcher import Cut
from tracking.pictures import BACKGROUND, FIRST, OCCLUDED, TRACKING, grey, picture, walk

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def model():
    return float_model()


@pytest.fixture
def path(model, tmp_path):
    write_model(model, tmp_path / "tiny")
    return tmp_path / "tiny"


def searched(network, patches):
    with network.working():
        kernels = [network.template(network.upload(template)) for template, _ in patches]
        return network.search(network.upload(np.array([each for _, each in patches])), kernels)


def assert_gives_the_float_maps(found, model, patches):
    for maps, pair in zip(found, patches, strict=True):
        assert max(map(error, maps, plain_float(model, *pair))) < 0.01


def test_every_kind_of_layer_in_every_bucket(model):
    network, patches = CudaNetwork(model), pairs(16)
    spans = slice(16), slice(5, 6), slice(3, 6), slice(7, 9), slice(1, 8), slice(2, 11)
    results = [searched(network, patches[span]) for span in spans]
    for found, span in zip(results, spans, strict=True):  # earlier results stay valid
        assert_gives_the_float_maps(found[-2:], model, patches[span][-2:])


def test_what_a_graph_captures_never_reads_a_value_on_the_host(model):
    device, side = torch.device("meta"), CONSTANTS.search_size  # its tensors have no values
    layers = TorchLayers(model, device, torch.float16, {"stem": 1e5})
    patches = torch.empty(3, side, side, 3, dtype=torch.uint8, device=device)
    maps = layers.search(patches, torch.empty(3, layers.kernel_size, device=device))
    assert (maps.shape, maps.dtype) == ((3, 6, model.map_size, model.map_size), torch.float32)


@pytest.mark.parametrize(
    "gains",
    [
        {"stem": (1e5, 1e5), "wide": (1e-5, 1), "narrow": (1e5, 1e5), "level": (1e-5, 1)},
        {"narrow": (3e4, 3e4), "level": (1 / 3e4, 1)},
        {"wide": (300, 300)},
        {"kernel": (1e5, 1e5), "features": (1e3, 1e3), "hidden": (1e-8, 1), "more_loc": (1e-8, 1)},
    ],
    ids=["a residual stream", "one side of a sum", "before relu6", "the correlation"],
)
def test_maps_beyond_the_range_of_float16(model, gains):
    louder = {
        name: Weights(*(a * np.float32(b) for a, b in zip(model.weights[name], gain, strict=True)))
        for name, gain in gains.items()
    }
    model, patches = replace(model, weights={**model.weights, **louder}), pairs(2)
    for found, pair in zip(searched(CudaNetwork(model), patches), patches, strict=True):
        assert max(map(error, found, plain_float(model, *pair))) < 0.05


@pytest.mark.parametrize(
    "frame", [BACKGROUND, grey(BACKGROUND), BACKGROUND[::-1, 1::2, ::-1], BACKGROUND[:1, :1]]
)
def test_patches_are_the_cpus_to_the_last_bit(model, frame):
    rng, searcher, batch = np.random.default_rng(0), CudaSearcher(model), Batch(frame)
    cuts = [
        Cut(tuple(rng.uniform(-20, 260, 2)), spacing, rng.integers(0, 256, 3, np.uint8), greyed)
        for spacing in (0.07, 1.0, 2.3, 400.0)
        for greyed in (False, True)
    ]
    queue = batch.queue(searcher)
    with searcher.network.working():
        found = queue.cut(cuts, CONSTANTS.search_size).cpu().numpy()
    for patch, cut in zip(found, cuts, strict=True):
        wanted = cut.patch(batch.pixels, CONSTANTS.search_size)
        assert np.abs(patch - wanted).max() <= cut.greyed  # OpenCV's builds round grey differently


@pytest.mark.parametrize("fusion", [True, False])
def test_the_bundled_model_tracks_as_on_the_cpu(fusion):
    frames, boxes = [*walk(2), grey(picture(164, 118)), BACKGROUND], [FIRST, (-9, 20, 70, 45)]
    results = []
    for executor in "cuda", "cpu":
        trackers = [
            SiamRpnTracker(executor=executor, arithmetic="float", fusion=fusion) for _ in boxes
        ]
        for tracker, box in zip(trackers, boxes, strict=True):
            tracker.start(frames[0], box)
        results.append([track for each in frames[1:] for track in update_trackers(trackers, each)])
    for found, wanted in zip(*results, strict=True):
        assert found.state is wanted.state
        if wanted.state is TRACKING:
            assert found.box == pytest.approx(tuple(wanted.box), abs=1)
            assert found.confidence == pytest.approx(wanted.confidence, abs=0.05)
    assert [track.state for track in results[0][::2]] == [TRACKING, TRACKING, OCCLUDED]


def test_more_targets_than_a_bucket_share_one_upload_beside_a_cpu_tracker(path, monkeypatch):
    frames, boxes = walk(2), [(10 + 14 * n, 9 * n, 30 + n, 40) for n in range(19)]
    trackers = [SiamRpnTracker(path, executor="cuda", min_confidence=0) for _ in boxes]
    trackers.append(KcfTracker())
    alone = []
    for tracker, box in zip(trackers, [*boxes, FIRST], strict=True):
        tracker.start(frames[0], box)
        alone.append(tracker.update(frames[1]))
        tracker.start(frames[0], box)
    network, shapes, clock = trackers[0].network, [], StageClock()
    upload = network.upload
    monkeypatch.setattr(
        network, "upload", lambda array: shapes.append(array.shape) or upload(array)
    )
    together = update_trackers(trackers, frames[1], clock)
    assert [shape[0] for shape in shapes] == [len(frames[1]), 16, 3]
    assert {"network", "postprocess"} < set(clock.stages_ms)
    # On a GPU, cuDNN may sum in another order for another batch size.
    np.testing.assert_allclose([t.box for t in together], [t.box for t in alone], atol=1)


def test_a_device_that_disagrees_with_the_cpu_is_refused(path, monkeypatch):
    search = CudaNetwork.search
    monkeypatch.setattr(CudaNetwork, "search", lambda *given: search(*given)[::-1])
    with pytest.raises(DeviceError, match="disagrees with the CPU"):
        SiamRpnTracker(path, executor="cuda")


def test_pytorchs_failures_are_device_errors(model):
    with pytest.raises(DeviceError, match="the GPU failed during SiamRPN"):
        searched(CudaNetwork(model), [(pairs(1)[0][0],) * 2])


def test_the_dpus_integers_are_refused():
    with pytest.raises(SettingError, match="half precision"):
        SiamRpnTracker(executor="cuda", arithmetic="dpu")


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["resnet50", "mobilenetv2", "alexnet"])
def test_the_official_networks_pass_the_warm_up_check(variant):
    assert all(row[1] > 0 for row in cuda_tracking_bench.siamrpn(variant, count=2, length=3))
