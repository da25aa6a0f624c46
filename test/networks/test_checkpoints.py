import fractions

import cv2
import numpy as np
import pytest
import torch

import tiercel
from models.made_up import error, pairs, picture
from networks.pysot_reference import NAMES, reference_error, reference_patches, reference_state
from tiercel.cli.app import main
from tiercel.errors import OutputError
from tiercel.evaluation.network_bench import official_networks
from tiercel.models.build import build_model, float_model
from tiercel.models.checkpoint import OFFICIAL_CONSTANTS, import_checkpoint, load_checkpoint
from tiercel.models.errors import ModelError
from tiercel.models.model_file import TrackingConstants, read_model
from tiercel.models.network import SiamRpn
from tiercel.models.quantisation import quantise
from tiercel.models.runner import open_network

SMALL = TrackingConstants(103, 199, 8, ((52, 52),), penalty_k=0.1, window=0.4, lr=0.3)


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    yield tmp_path / "model.pth"
    (tmp_path / "model.pth").unlink(missing_ok=True)  # pytest would keep hundreds of megabytes


def run(model, precision, template, search):
    network = open_network(model, precision)
    return network.search(search, network.template(template))


def in_torch(network, *patches):
    with torch.no_grad():
        images = (torch.from_numpy(each.transpose(2, 0, 1)[None].astype("f4")) for each in patches)
        return [each[0].numpy() for each in network(*images)]


@pytest.mark.parametrize("variant", NAMES)
def test_an_imported_checkpoint_gives_pysots_outputs(data, path, variant):
    torch.save(reference_state(data, variant), path)
    patches = [each.transpose(1, 2, 0) for each in reference_patches(variant)]
    assert reference_error(data, variant, *in_torch(load_checkpoint(path)[1], *patches)) < 1e-4
    model = import_checkpoint(path)
    assert (model.name, model.constants) == (variant, OFFICIAL_CONSTANTS[variant])
    assert reference_error(data, variant, *run(model, "float", *patches)) < 1e-4


@pytest.mark.parametrize("variant", ["alexnet", "mobilenetv2", "resnet50"])
def test_the_official_networks_keep_their_outputs_in_int8(data, path, variant):
    torch.save(reference_state(data, variant), path)
    model = import_checkpoint(path)
    *samples, unseen = pairs(3, constants=model.constants)
    model = quantise(model, samples, dpu=variant == "mobilenetv2")
    wanted = run(model, "float", *unseen)
    assert bool(model.int8.tiles) == (variant == "resnet50")
    for precision in model.precisions[1:]:
        assert error(run(model, precision, *unseen), wanted) < 0.15


def test_a_training_snapshot_in_the_old_format_is_unwrapped(path):
    network = SiamRpn("mobilenetv2")
    state = {f"module.{key}": value for key, value in network.state_dict().items()}
    torch.save({"epoch": 19, "state_dict": state}, path, _use_new_zipfile_serialization=False)
    variant, loaded = load_checkpoint(path)
    assert variant == "mobilenetv2"
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_the_long_term_variant_is_told_by_its_shapes(path):
    torch.save(SiamRpn("resnet50_lt").half().state_dict(), path)
    model = import_checkpoint(path)
    assert (model.name, model.constants.window) == ("resnet50_lt", 0.28)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda state: state.pop("rpn_head.cls.head.3.bias"), "alexnet, but it lacks rpn_head.cls"),
        (lambda state: state.update(mask=torch.zeros(1)), "it also has 'mask'"),
        (
            lambda state: state.update({"backbone.features.0.bias": torch.zeros(5)}),
            r"\[5\], not \[96",
        ),
        (lambda state: state["backbone.features.0.bias"].fill_(torch.nan), "not finite"),
        (lambda state: state.clear(), "not of a pysot"),
        (lambda state: state.update(epoch=3), "does not hold a state dict"),
        (lambda state: state.update(rate=fractions.Fraction(1, 3)), "nothing else is safe"),
    ],
)
def test_a_wrong_checkpoint_gets_one_line(path, edit, reason):
    state = SiamRpn("alexnet").state_dict()
    edit(state)
    torch.save(state, path)
    with pytest.raises(ModelError, match=rf"^[^\n]*{reason}[^\n]*$"):
        import_checkpoint(path)


def test_a_failed_download_is_recognised(path):
    with pytest.raises(ModelError, match="no such checkpoint"):
        import_checkpoint(path)
    torch.save({"weight": torch.zeros(1000)}, path)
    for content, reason in [
        (path.read_bytes()[:2000], "damaged or incomplete"),
        (b"", "damaged or incomplete"),
        (b"\n<!DOCTYPE html>", "a web page"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=reason):
            import_checkpoint(path)


def test_the_command_imports_and_quantises_and_the_tracker_takes_the_file(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    torch.save(SiamRpn("alexnet").state_dict(), path)
    cv2.imwrite("frame.png", picture(200, 0))
    assert main(["model", "import", "model.pth", "frame.png", "--out=made", "--samples=2"]) == 0
    assert read_model("made").precisions == ["float", "int8"]
    tracker = tiercel.SiamRpnTracker("made", executor="cpu")
    tracker.start(picture(200, 0), tiercel.Box(80, 80, 40, 40))
    assert np.isfinite(tracker.update(picture(200, 0)).box).all()


def test_another_variants_constants_can_be_chosen(path):
    torch.save(SiamRpn("mobilenetv2").state_dict(), path)
    assert import_checkpoint(path, "resnet50_otb").constants.penalty_k == 0.24


def test_building_leaves_the_network_as_it_was_and_overwrites_nothing(path):
    network = SiamRpn("small").train()
    before = {key: value.clone() for key, value in network.state_dict().items()}
    (sample,) = pairs(1, constants=SMALL)
    build_model(network, SMALL, iter([sample]), path, half=True)
    assert network.training
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert path.stat().st_size < 8_000_000
    assert error(run(path, "float", *sample), in_torch(network.eval(), *sample)) < 5e-3
    with pytest.raises(OutputError, match="already exists"):
        build_model(network, SMALL, [sample], path)


def test_an_operator_that_the_file_cannot_hold_is_refused():
    network = SiamRpn("small")
    network.backbone.relu = torch.nn.SiLU()
    with pytest.raises(ModelError, match="cannot hold SiLU"):
        float_model(network, SMALL)


def test_the_benchmark_times_all_three_forms():
    ((name, eager, in_float, int8, ratio),) = official_networks(2, lambda x, _: x, ["alexnet"]).rows
    assert (name, ratio) == ("alexnet", eager / int8)
    assert min(eager, in_float, int8) > 0


def test_a_hole_in_a_checkpoint_is_found(path):
    torch.save({"weight": torch.ones(10_000)}, path)
    content = path.read_bytes()
    path.write_bytes(content[:9000] + bytes(100) + content[9100:])
    with pytest.raises(ModelError, match="damaged: download it again"):
        import_checkpoint(path)
