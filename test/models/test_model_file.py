import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from models.made_up import float_model, pairs, quantised_model
from tiercel.errors import SettingError
from tiercel.models import model_file
from tiercel.models.errors import ModelError
from tiercel.models.model_file import BUNDLED, TrackingConstants, read_model, write_model
from tiercel.models.runner import open_network


@pytest.fixture
def path(tmp_path):
    write_model(quantised_model(), tmp_path / "tiny.tiercel")
    return tmp_path / "tiny.tiercel"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, contents, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def edit_manifest(path, edit):
    contents = members(path)
    manifest = json.loads(contents["model.json"])
    edit(manifest)
    pack(path, contents | {"model.json": json.dumps(manifest)})


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def refusal(path):
    with pytest.raises(ModelError) as caught:
        read_model(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def outputs(source, precision):
    network = open_network(source, precision, threads=1)
    ((template, search),) = pairs(1, constants=network.constants)
    return np.concatenate(network.search(search, network.template(template)))


@pytest.mark.parametrize("precision", ["float", "int8", "dpu"])
def test_a_model_runs_the_same_after_being_written_and_read(path, precision):
    assert np.array_equal(outputs(path, precision), outputs(quantised_model(), precision))


def test_writing_what_was_read_gives_the_same_bytes(path, tmp_path):
    write_model(read_model(path), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_version_1_as_documented_keeps_its_meaning(tmp_path):
    """Spelled out without our writer. Every later release must pass this unchanged."""
    rows = [
        ("green", "backbone", "conv", ["patch"], 1, 8, 8),
        ("kernel", "kernel", "conv", ["green"], 1, 1, 1),
        ("search", "search", "conv", ["green"], 1, 1, 1),
        ("match", "correlation", "correlate", ["search", "kernel"], 1, 1, 1),
        ("cls", "predict", "conv", ["match"], 2, 1, 1),
        ("loc", "predict", "conv", ["match"], 4, 1, 1),
    ]
    fields = "name", "part", "op", "inputs", "channels", "size", "stride"
    rest = {"padding": 0, "dilation": 1, "margin": 0, "activation": "none"}
    sizes = {"template_size": 8, "search_size": 16, "stride": 8, "anchors": [[8, 8]]}
    manifest = {
        "format": "tiercel-siamrpn",
        "version": 1,
        "name": "by hand",
        "constants": sizes | {"penalty_k": 0.1, "window": 0.4, "lr": 0.3},
        "precisions": ["float", "int8", "dpu"],
        "layers": [dict(zip(fields, row, strict=True)) | rest for row in rows],
        "cls": ["cls"],
        "loc": ["loc"],
        "tiled": [],
        "fix_points": {"patch": 0},
    }
    pick = np.zeros((1, 3, 8, 8))
    pick[0, 1, 0, 7] = 1  # the green of each block's top right pixel
    contents = {"int8/patch.step.npy": npy(np.ones(3, "f4"))}
    contents["int8/patch.mean.npy"] = npy(np.zeros(3, "f4"))
    for name, _, op, _, channels, *_ in rows:
        manifest["fix_points"][name] = 0
        contents[f"int8/{name}.step.npy"] = npy(np.ones(channels, "f4"))
        contents[f"int8/{name}.mean.npy"] = npy(np.zeros(channels, "f4"))
        if op == "conv":
            weight = pick if name == "green" else np.arange(1, channels + 1).reshape(-1, 1, 1, 1)
            manifest["fix_points"] |= {f"{name}.weight": 1, f"{name}.bias": 0}
            contents[f"float/{name}.weight.npy"] = npy(weight.astype("f2"))
            contents[f"float/{name}.bias.npy"] = npy(
                np.full(channels, -128 * (weight is pick), "f4")
            )
            contents[f"dpu/{name}.weight.npy"] = npy((2 * weight).astype("i1"))
            contents[f"dpu/{name}.bias.npy"] = npy(np.zeros(channels, "i1"))
    pack(tmp_path / "v1", contents | {"model.json": json.dumps(manifest)})
    search = np.zeros((16, 16, 3), np.uint8)
    search[::8, 7::8, 1] = [[131, 129], [126, 133]]
    match = 3 * np.array([[3, 1], [-2, 5]])
    for precision in manifest["precisions"]:
        network = open_network(tmp_path / "v1", precision)
        cls, loc = network.search(search, network.template(search[:8, :8]))
        assert cls == pytest.approx(np.multiply.outer([1, 2], match), abs=1e-3)
        assert loc == pytest.approx(np.multiply.outer([1, 2, 3, 4], match), abs=1e-3)


def test_the_bundled_model_is_small_and_has_every_form():
    assert BUNDLED.stat().st_size <= 8_000_000
    assert read_model(BUNDLED).precisions == ["float", "int8", "dpu"]


def test_a_newer_file_asks_for_an_upgrade(path):
    edit_manifest(path, lambda manifest: manifest.update(version=2, layers="changed"))
    assert "upgrade Tiercel" in refusal(path)


@pytest.mark.parametrize("content", [b"", b"\x08\x08\x12\x07pytorch", pickle.dumps({"a": 1})])
def test_another_kind_of_file_is_named_as_such(path, content):
    path.write_bytes(content)
    assert "not a Tiercel model file" in refusal(path)


def test_another_zip_a_folder_and_no_file_are_refused(path, tmp_path):
    pack(path, {"archive/data.pkl": b""})
    assert "tiercel model import" in refusal(path)
    assert "no such model file" in refusal(tmp_path)
    assert "no such model file" in refusal(tmp_path / "absent")


def test_a_file_cut_short_is_damaged(path):
    path.write_bytes(path.read_bytes()[:-100])
    assert "damaged" in refusal(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path, tmp_path):
    intact, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(intact), size=150):
        changed = bytearray(intact)
        changed[place] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        try:
            write_model(read_model(path), tmp_path / "again")
        except ModelError:
            refused += 1
        else:
            assert (tmp_path / "again").read_bytes() == intact
    assert refused > 100


def test_any_edit_of_the_manifest_is_refused_or_runs(path):
    intact, rng, ran = path.read_bytes(), np.random.default_rng(0), 0
    values = [None, -1, 0, 1, 2, 3, 2.5, 10**30, "3", "stem", "add", "relu", "neck", [], {}, True]

    def edit(node):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = keys[rng.integers(len(keys))]
        if node[key] and isinstance(node[key], dict | list) and rng.random() < 0.9:
            edit(node[key])
        elif rng.random() < 0.1:
            del node[key]
        else:
            node[key] = values[rng.integers(len(values))]

    for _ in range(250):
        path.write_bytes(intact)
        edit_manifest(path, edit if rng.random() < 0.5 else lambda whole: edit(whole["layers"]))
        try:
            model = read_model(path)
        except ModelError:
            continue
        ran += 1
        for precision in model.precisions:
            assert outputs(model, precision).shape == (6, model.map_size, model.map_size)
    assert 0 < ran < 100


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("float/cls.bias.npy", npy(np.array([{}, {}])), "not a plain array"),
        ("float/cls.bias.npy", npy(np.zeros(3, "f4")), "does not fit cls"),
        ("float/cls.bias.npy", npy(np.array([0, np.nan], "f4")), "not finite"),
        (
            "float/cls.bias.npy",
            npy(np.zeros(2, "f4")).replace(b"(2,), }   ", b"(99999,)} "),
            "size",
        ),
        ("int8/cls.step.npy", npy(np.zeros(2, "f4")), "step of 0"),
        ("dpu/cls.bias.npy", npy(np.zeros(2, "i4")), "does not fit cls"),
    ],
    ids=["pickled", "shape", "nan", "header", "step", "type"],
)
def test_a_wrong_array_is_refused(path, name, content, reason):
    pack(path, members(path) | {name: content})
    assert reason in refusal(path)


def test_size_limits_hold_before_anything_is_unpacked(path, monkeypatch):
    pack(path, members(path) | {"filler": bytes(3 << 20)}, zipfile.ZIP_DEFLATED)
    monkeypatch.setattr("tiercel.models.archive.MAX_BYTES", 2 << 20)
    assert "unpacks to over 2 MB" in refusal(path)
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    assert "over the limit" in refusal(path)


def test_a_shift_that_the_dpu_lacks_is_refused(path):
    edit_manifest(path, lambda manifest: manifest["fix_points"].update({"cls.weight": 40}))
    assert "DPU cannot run cls" in refusal(path)


def test_constants_must_fit_the_network():
    two_anchors = TrackingConstants(31, 47, 4, ((8, 8), (4, 16)), 0.1, 0.4, 0.3)
    with pytest.raises(SettingError, match="does not fit 2 anchors"):
        float_model(constants=two_anchors)
    with pytest.raises(SettingError, match="window must be"):
        TrackingConstants(31, 47, 4, ((8, 8),), 0.1, 1.4, 0.3)
