"""The layers that the CUDA executor runs, in float32 against pysot's own outputs."""

import pytest
import torch

from networks.pysot_reference import reference_error, reference_patches, reference_state
from tiercel.models.checkpoint import import_checkpoint
from tiercel.models.torch_layers import TorchLayers


@pytest.mark.parametrize("variant", ["alexnet", "mobilenetv2", "resnet50"])
def test_an_imported_checkpoint_gives_pysots_outputs_however_its_maps_are_scaled(
    data, tmp_path, variant
):
    torch.save(reference_state(data, variant), path := tmp_path / "model.pth")
    model = import_checkpoint(path)
    path.unlink()
    peaks = {name: 10.0 ** (index % 7) for index, name in enumerate(model.graph.by_name)}
    layers = TorchLayers(model, torch.device("cpu"), torch.float32, peaks)
    template, search = (
        torch.from_numpy(each).permute(1, 2, 0)[None] for each in reference_patches(variant)
    )
    (maps,) = layers.search(search, layers.template(template)).numpy()
    assert reference_error(data, variant, maps[:10], maps[10:]) < 1e-4
