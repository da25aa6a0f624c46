"""Every official variant is within the DPU's limits, whatever its weights."""

from dataclasses import replace

import numpy as np
import pytest

from tiercel.models.build import float_model
from tiercel.models.checkpoint import OFFICIAL_CONSTANTS
from tiercel.models.dpu_network import split_network
from tiercel.models.graph import PATCH
from tiercel.models.model import DpuForm, Weights
from tiercel.models.network import SiamRpn


@pytest.mark.parametrize(
    ("name", "programs"), [("alexnet", 4), ("mobilenetv2", 8), ("resnet50", 8), ("resnet50_lt", 8)]
)
def test_an_official_variant_splits_into_programs(name, programs):
    model = float_model(SiamRpn(name).eval(), OFFICIAL_CONSTANTS[name])
    blank = {
        key: Weights(*(np.zeros(x.shape, "i1") for x in pair))
        for key, pair in model.weights.items()
    }
    names = (layer + end for layer in model.graph.by_name for end in ("", ".weight", ".bias"))
    form = DpuForm(blank, {PATCH: 0, **dict.fromkeys(names, 5)})
    assert len(split_network(replace(model, dpu=form)).programs) == programs
