import cv2
import numpy as np
import onnx
import pytest

from tiercel.box import Box
from tiercel.cli.app import main
from tiercel.detection.detector import Detector
from tiercel.detection.result import Detection
from tiercel.models.detector_quantiser import quantise_detector
from tiercel.models.errors import ModelError
from tiercel.pipeline.model_detector import Comparison, quantise_and_compare, shared_objects

STRIDES = 8, 16, 32


def cell_detector(path, faintness=1.0):
    """A raw YOLOX that reports each bright 32-pixel cell. `faintness` drowns that in its map."""
    lines, arrays = [], {"shape": np.array([1, 6, -1])}
    for n in STRIDES:
        signal = (n == 32) / faintness
        arrays[f"mean{n}"] = np.full((2, 3, n, n), 1 / (255 * 3 * n * n), "f4")
        arrays[f"mean{n}"][0] *= signal
        arrays[f"head{n}"] = np.zeros((6, 2, 1, 1), "f4")
        arrays[f"head{n}"][4, 0] = faintness
        arrays[f"bias{n}"] = np.array([0.5, 0.5, 0, 0, 0, 0.9], "f4")
        lines += [
            f"a{n} = Conv <strides = [{n}, {n}]> (images, mean{n})",
            f"b{n} = Relu(a{n})",
            f"c{n} = Conv(b{n}, head{n}, bias{n})",
            f"d{n} = Reshape(c{n}, shape)",
        ]
    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["": 11]>'
        "cells (float[1, 3, 128, 128] images) => (float[1, 336, 6] output) {"
        f"{' '.join(lines)} joined = Concat <axis = 2> (d8, d16, d32)"
        " output = Transpose <perm = [0, 2, 1]> (joined)}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in arrays.items())
    onnx.helper.set_model_props(model, {"names": "{0: 'lamp'}"})
    onnx.save(model, path)
    return path


def lamps(count):
    cells = np.random.default_rng(0).integers(0, 2, (count, 4, 4, 1), np.uint8) * 255
    return list(cells.repeat(32, axis=1).repeat(32, axis=2).repeat(3, axis=3))


def test_the_body_becomes_int8_while_the_tail_and_the_metadata_stay(tmp_path):
    original, out = (
        Detector(cell_detector(tmp_path / "a.onnx"), layout="yolox"),
        tmp_path / "b.onnx",
    )
    comparison = quantise_and_compare(original, lamps(8), out)
    assert comparison.original_objects == sum(frame.sum() for frame in lamps(8)[1::2]) / 255 / 3072
    assert comparison.agreement == 1
    assert list(Detector(out).labels) == ["lamp"]
    graph = onnx.load(out).graph
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    assert weights["head32"].dtype == np.float32
    assert weights["mean32_quantized"].max() <= 64  # so that no x86 CPU saturates
    quantised = {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    assert quantised.isdisjoint({"c32", "d32", "joined", "output"})
    with pytest.raises(ModelError, match="quantised already"):
        quantise_detector(out, [], tmp_path / "c.onnx", {})


def test_a_ruined_detector_is_written_only_on_request(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cell_detector("faint.onnx", faintness=1e4)
    (tmp_path / "in").mkdir()
    for index, frame in enumerate(lamps(8)):
        cv2.imwrite(f"in/{index}.png", frame)
    words = [
        "model",
        "quantise-detector",
        "faint.onnx",
        "in",
        "--out",
        "out.onnx",
        "--layout=yolox",
    ]
    assert main(words) == 1
    assert "agrees with the original on only 0%" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["faint.onnx", "in"]
    assert main([*words, "--keep"]) == 0
    assert "warning: it agrees" in capsys.readouterr().err
    assert (tmp_path / "out.onnx").exists()


def test_objections_cover_accuracy_speed_and_too_little_evidence():
    assert Comparison(8, 20, 20, (0.9,) * 19, 10.0, 5.0).objections == []
    assert "no faster" in Comparison(8, 20, 20, (0.9,) * 19, 10.0, 11.0).objections[0]
    assert "only 50%" in Comparison(8, 20, 60, (0.9,) * 20, 10.0, 5.0).objections[0]
    assert "only 0 objects" in Comparison(8, 0, 0, (), 10.0, 5.0).objections[0]


def test_objects_pair_once_and_only_within_a_label():
    cat, moved = Detection(Box(0, 0, 10, 10), "cat", 1), Detection(Box(2, 0, 10, 10), "cat", 1)
    assert shared_objects([cat, cat], [moved]) == [pytest.approx(8 / 12)]
    assert shared_objects([cat], [Detection(cat.box, "dog", 1)]) == []
    assert shared_objects([cat], [Detection(Box(6, 0, 10, 10), "cat", 1)]) == []
