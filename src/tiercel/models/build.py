"""From a PyTorch network to a model file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tiercel.models.calibration import Pair
from tiercel.models.model import Model, TrackingConstants, Weights
from tiercel.models.model_file import write_model
from tiercel.models.network import VARIANTS, SiamRpn
from tiercel.models.quantisation import quantise
from tiercel.models.tracing import trace
from tiercel.outputs import new_output


def float_model(network: SiamRpn, constants: TrackingConstants, *, half: bool = False) -> Model:
    """With `half`, weights are kept as float16, which halves the file. Biases stay float32."""
    graph, weights = trace(network)
    if half:
        weights = {name: Weights(w.astype(np.float16), b) for name, (w, b) in weights.items()}
    name = next((name for name, each in VARIANTS.items() if each == network.variant), "custom")
    return Model(name, constants, graph, weights)


def build_model(
    network: SiamRpn,
    constants: TrackingConstants,
    pairs: Iterable[Pair],
    out: Path,
    *,
    half: bool = False,
    dpu: bool = True,
    overwrite: bool = False,
) -> Model:
    """Export, quantise on (template patch, search patch) pairs, and write the file whole."""
    with new_output(out, overwrite=overwrite) as draft:
        model = quantise(float_model(network, constants, half=half), pairs, dpu=dpu)
        write_model(model, draft)
    return model
