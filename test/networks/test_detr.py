"""The real DETR, exported to ONNX, beside transformers' own processing of it."""

import numpy as np
import pytest
import torch
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessorPil, ResNetConfig

from tiercel.box import Box
from tiercel.detection.detector import Detector
from tiercel.detection.result import Detection
from tiercel.evaluation.detection_accuracy import load_coco, score

NAME = "facebook/detr-resnet-50"
MIN_SCORE = 0.05
PICTURES = 6
# The checkpoint names its ResNet as timm does. transformers has the same network without timm.
BACKBONE_NAMES = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    **{rf"\.layer{n + 1}\.": f".encoder.stages.{n}.layers." for n in range(4)},
    **{rf"\.conv{n + 1}\.": f".layer.{n}.convolution." for n in range(3)},
    **{rf"\.bn{n + 1}\.": f".layer.{n}.normalization." for n in range(3)},
    r"\.downsample\.0\.": ".shortcut.convolution.",
    r"\.downsample\.1\.": ".shortcut.normalization.",
}


class _Exported(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixel_values, pixel_mask):
        outputs = self.network(pixel_values=pixel_values, pixel_mask=pixel_mask)
        return outputs.logits, outputs.pred_boxes


@pytest.fixture(scope="module")
def network():
    config = DetrConfig.from_pretrained(NAME)
    config.backbone_config = ResNetConfig(out_features=["stage4"])
    loaded, report = DetrForObjectDetection.from_pretrained(
        NAME,
        config=config,
        key_mapping=BACKBONE_NAMES,
        attn_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"]
    return loaded.eval()


@pytest.fixture(scope="module")
def processor():
    return DetrImageProcessorPil.from_pretrained(NAME)


@pytest.fixture(scope="module")
def detector(network, tmp_path_factory):
    """The file has no metadata and no config beside it, so all must be told from the graph."""
    path = tmp_path_factory.mktemp("detr") / "model.onnx"
    torch.onnx.export(
        _Exported(network).eval(),
        (torch.zeros(1, 3, 128, 160), torch.ones(1, 128, 160, dtype=torch.int64)),
        path,
        input_names=["pixel_values", "pixel_mask"],
        output_names=["logits", "pred_boxes"],
        dynamic_axes={
            "pixel_values": {2: "height", 3: "width"},
            "pixel_mask": {1: "height", 2: "width"},
        },
        opset_version=17,
        dynamo=False,
    )
    return Detector(path, min_score=MIN_SCORE)


@pytest.fixture(scope="module")
def pictures(data):
    return load_coco(data / "coco/val2017")


def makers_detections(network, processor, frame):
    with torch.inference_mode():
        outputs = network(**processor(frame[:, :, ::-1].copy(), return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, MIN_SCORE, [frame.shape[:2]])
    rows = zip(*(found[key].tolist() for key in ("boxes", "labels", "scores")), strict=True)
    return [
        Detection(Box(left, top, right - left, bottom - top), network.config.id2label[label], value)
        for (left, top, right, bottom), label, value in rows
    ]


def test_it_is_recognised(detector):
    assert (detector.layout, detector.input_size) == ("detr", (1333, 800))
    assert (len(detector.labels), detector.labels[17]) == (91, "cat")


def test_its_input_is_that_of_transformers(detector, processor, pictures):
    for picture in pictures:
        frame = picture.read()
        expected = processor(frame[:, :, ::-1].copy(), return_tensors="np")
        inputs = detector.network_input(frame)
        np.testing.assert_array_equal(inputs["pixel_mask"], expected["pixel_mask"])
        # One grey level is 0.0175, and the two libraries round differently.
        assert np.abs(inputs["pixel_values"] - expected["pixel_values"]).max() < 0.036


def test_it_finds_what_transformers_finds(detector, network, processor, pictures):
    ours, theirs = [], []
    for picture in pictures[:PICTURES]:
        frame = picture.read()
        ours.append(detector.detect(frame))
        theirs.append(makers_detections(network, processor, frame))
    sure = [(at, each) for at, found in enumerate(theirs) for each in found if each.score > 0.95]
    assert len(sure) > 10
    for at, wanted in sure:
        nearest = min(ours[at], key=lambda each: np.abs(np.subtract(each.box, wanted.box)).max())
        assert nearest.label == wanted.label
        assert nearest.box == pytest.approx(wanted.box, abs=4)
        assert nearest.score == pytest.approx(wanted.score, abs=0.03)
    truth = [picture.truth for picture in pictures[:PICTURES]]
    assert score(ours, truth).mean > 0.3
    assert score(ours, truth).mean == pytest.approx(score(theirs, truth).mean, abs=0.01)
