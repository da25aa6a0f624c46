"""The training command, on a few drawn pictures and a backbone of random weights."""

import itertools
import json
import math
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tiercel.errors import OutputError, SettingError, SourceError
from tiercel.models.backbones import ShortResNet18
from tiercel.models.model_file import read_model
from tiercel.tracking.siamrpn import SiamRpnTracker

sys.path.append(str(Path(__file__).parents[2]))  # training/ is not part of the package
from training import scenes
from training.__main__ import main
from training.batches import SEARCH_SIZE, Batches, Pairs
from training.fit import CONSTANTS, fit, initial_network
from training.loss import pair_loss
from training.photos import read_instances


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Red triangles on black."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    images, annotations = [], []
    for index in range(4):
        x, y, width, height = rng.integers(30, 40 + 30 * index, 4).tolist()
        triangle = [x, y, x + width, y + height // 2, x, y + height]
        photo = np.zeros((300, 300, 3), np.uint8)
        cv2.fillPoly(photo, [np.reshape(triangle, (3, 2))], (0, 0, 255))
        cv2.imwrite(str(folder / f"{index}.png"), photo)
        images.append({"id": index, "file_name": f"{index}.png"})
        outline = {"bbox": [x, y, width, height], "segmentation": [triangle]}
        annotations.append({"image_id": index, "category_id": index % 2, **outline})
    (folder / "all.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    torch.manual_seed(0)
    save_file(ShortResNet18().state_dict(), folder / "backbone.safetensors")
    return folder


@pytest.fixture
def pairs(folder):
    return Pairs(read_instances(folder, folder / "all.json"), CONSTANTS.template_size, seed=0)


def test_the_backbone_takes_raw_bgr_as_imagenets_took_normalised_rgb():
    torch.manual_seed(0)
    imagenet, bgr = ShortResNet18().eval(), torch.rand(1, 3, 47, 47) * 255
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    torch.testing.assert_close(
        initial_network(imagenet.state_dict()).eval().backbone(bgr),
        imagenet((bgr.flip(1) / 255 - mean) / std),
    )


def test_boxes_lie_on_their_subjects(pairs, monkeypatch):
    monkeypatch.setattr("training.subjects._PART_CHANCE", 0)
    monkeypatch.setattr(scenes, "degraded", lambda _rng, image, _chance: image)
    monkeypatch.setattr(scenes, "relit", lambda _rng, image, _strength: image)
    for _ in range(30):
        scene = scenes.compose(pairs.rng, [pairs.subject() for _ in range(3)], 400, grey=False)
        red, boxed = scene.image[:, :, 2] > 160, np.zeros((400, 400), bool)
        for x, y, width, height in filter(None, scene.boxes):
            area = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
            boxed[area] = True
            assert red[area].mean() > 0.15
        assert not all(scene.boxes) or (red & ~boxed).sum() < 0.02 * red.sum()


def test_the_loss_is_least_for_the_true_box():
    x, y, width, height = 91.5, 51.5, 60, 40
    line = 8 * (torch.arange(15.0) - 7) + SEARCH_SIZE / 2
    across, down = (
        x + width / 2 - line.expand(15, 15),
        y + height / 2 - line[:, None].expand(15, 15),
    )
    sizes = [torch.full((15, 15), math.log(side / 48)) for side in (width, height)]
    loc = torch.stack([across / 48, down / 48, *sizes])[None]
    near = torch.hypot(across / width, down / height) < 0.3
    cls = torch.stack([~near, near])[None] * 10.0

    def progress(cls, loc, box=(x, y, width, height)):
        return pair_loss(cls, loc, torch.tensor([box]), SEARCH_SIZE, CONSTANTS)[1]

    assert progress(cls, loc) == pytest.approx((0, 1, 1), abs=1e-3)
    assert progress(cls, loc + 0.1).loss > 0.3
    assert progress(cls.transpose(2, 3), loc).loss > 1
    assert progress(cls, loc, (0.0, 0, 0, 0)).loss > 1


def test_training_changes_all_but_the_backbone_and_lowers_the_loss(pairs, monkeypatch):
    monkeypatch.setattr("training.fit._WARM_UP_STEPS", 1)
    torch.manual_seed(0)
    network = initial_network(ShortResNet18().state_dict())
    before = {name: each.clone() for name, each in network.named_parameters()}
    batches = Batches(pairs, network.backbone)
    monkeypatch.setattr(batches, "draw", itertools.repeat(batches.draw()).__next__)
    first, *_, last = itertools.islice(fit(network, batches, math.inf), 8)
    assert last.loss < 0.8 * first.loss
    for name, each in network.named_parameters():
        assert torch.equal(each, before[name]) == name.startswith("backbone"), name


def test_one_command_makes_a_model_that_the_tracker_opens(folder, tmp_path):
    out = tmp_path / "model.tiercel"
    arguments = [folder, folder / "all.json", "--out", out, "--minutes", 0.005, "--pairs", 2]
    arguments = [*map(str, arguments), "--backbone", str(folder / "backbone.safetensors")]
    main(arguments)
    assert read_model(out).precisions == ["float", "int8", "dpu"]
    assert SiamRpnTracker(out).network.constants == CONSTANTS
    assert out.with_suffix(".safetensors").exists()
    with pytest.raises(OutputError):
        main(arguments)


@pytest.mark.parametrize(
    ("images", "annotations", "options", "error", "reason"),
    [
        (".", "0.png", [], SourceError, "as COCO annotations"),
        ("elsewhere", "all.json", [], SourceError, "missing or not an image"),
        (".", "all.json", ["--backbone", "all.json"], SourceError, "ResNet-18"),
        (".", "all.json", ["--checkpoint", "backbone.safetensors"], SourceError, "checkpoint"),
        (".", "all.json", ["--minutes", "nan"], SettingError, "above 0"),
    ],
)
def test_bad_input_is_refused(folder, monkeypatch, images, annotations, options, error, reason):
    monkeypatch.chdir(folder)
    with pytest.raises(error, match=reason):
        main([images, annotations, "--out", "model.tiercel", *options])
    assert not Path("model.tiercel").exists()
