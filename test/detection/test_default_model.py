import hashlib

import pytest
from huggingface_hub import constants

from detection.tiny_models import LABELS, square_detector
from tiercel.detection import default_model
from tiercel.detection.detector import Detector
from tiercel.models.errors import ModelError


@pytest.fixture
def cached_file(tmp_path, monkeypatch):
    """Where the real client, kept offline, looks for the default model."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / f"models--{default_model.REPOSITORY.replace('/', '--')}"
    folder = repository / "snapshots" / default_model.REVISION
    folder.mkdir(parents=True)
    return folder / default_model.FILE


def test_no_network_says_what_to_do(cached_file):
    with pytest.raises(ModelError, match=f"set model to an ONNX file.*{cached_file.name}"):
        Detector()


def test_a_cached_model_is_used_only_with_the_right_checksum(cached_file, monkeypatch):
    square_detector(cached_file)
    with pytest.raises(ModelError, match=f"wrong checksum: delete .*{cached_file.name}"):
        Detector()
    monkeypatch.setattr(
        default_model, "SHA256", hashlib.sha256(cached_file.read_bytes()).hexdigest()
    )
    assert Detector().labels == LABELS
