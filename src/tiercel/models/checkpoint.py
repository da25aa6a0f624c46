"""Read one of pysot's checkpoints, strictly and without running anything in it."""

import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch

from tiercel.errors import SettingError
from tiercel.models.archive import MAX_BYTES
from tiercel.models.build import float_model
from tiercel.models.errors import ModelError
from tiercel.models.model import Model, TrackingConstants
from tiercel.models.network import SiamRpn
from tiercel.settings import refuse_unknown

_ANCHORS = ((104, 32), (88, 40), (64, 64), (40, 80), (32, 96))

# A checkpoint holds only weights. These are the constants that pysot's configs give each one.
OFFICIAL_CONSTANTS = {
    "resnet50": TrackingConstants(127, 255, 8, _ANCHORS, penalty_k=0.05, window=0.42, lr=0.38),
    "resnet50_otb": TrackingConstants(127, 255, 8, _ANCHORS, penalty_k=0.24, window=0.5, lr=0.25),
    "resnet50_lt": TrackingConstants(127, 255, 8, _ANCHORS, penalty_k=0.05, window=0.28, lr=0.22),
    "mobilenetv2": TrackingConstants(127, 255, 8, _ANCHORS, penalty_k=0.04, window=0.4, lr=0.5),
    "alexnet": TrackingConstants(127, 287, 8, _ANCHORS, penalty_k=0.16, window=0.4, lr=0.3),
}

State = Mapping[str, torch.Tensor]


def import_checkpoint(path: Path, constants: str = "") -> Model:
    """A float model. `constants` names the variant whose tuning to take, if not its own."""
    refuse_unknown(filter(None, [constants]), OFFICIAL_CONSTANTS, "constants")
    variant, network = load_checkpoint(path)
    try:
        return float_model(network, OFFICIAL_CONSTANTS[constants or variant])
    except SettingError as error:
        raise ModelError(f"{path} is damaged: {error}") from None


def load_checkpoint(path: Path) -> tuple[str, SiamRpn]:
    """The variant whose every key and shape the checkpoint has, and the network, for inference."""
    state = _read_state(path)
    with torch.device("meta"):
        networks = {variant: SiamRpn(variant) for variant in OFFICIAL_CONSTANTS}
    faults = {name: _faults(state, network.state_dict()) for name, network in networks.items()}
    variant = min(faults, key=lambda name: len(faults[name]))
    network = networks[variant]
    if not any(state.keys() & each.state_dict().keys() for each in networks.values()):
        raise ModelError(f"{path} is a checkpoint, but not of a pysot SiamRPN++")
    if found := faults[variant]:
        others = f", among {len(found)} differences" if len(found) > 1 else ""
        raise ModelError(f"{path} is nearest to pysot's {variant}, but {found[0]}{others}")
    network.to_empty(device="cpu").load_state_dict(state)
    return variant, network.eval()


def _read_state(path: Path) -> State:
    content = _unpickle(path)
    if isinstance(content, Mapping):
        content = content.get("state_dict", content)
    if not isinstance(content, Mapping) or not all(
        isinstance(key, str) and isinstance(value, torch.Tensor) for key, value in content.items()
    ):
        raise ModelError(f"{path} does not hold a state dict")
    return {key.removeprefix("module."): value for key, value in content.items()}


def _unpickle(path: Path) -> object:
    try:
        if not path.is_file():
            raise ModelError(f"{path}: no such checkpoint")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a checkpoint")
        stream = path.open("rb")
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    # PyTorch's own messages advise loading without the safeguard, so none is passed on.
    with stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if stream.peek(1).lstrip().startswith(b"<"):
            raise ModelError(f"{path} is a web page, not a checkpoint: download it in a browser")
        try:
            _check_archive(path)
            return torch.load(stream, map_location="cpu", weights_only=True)
        except ModelError:
            raise
        except pickle.UnpicklingError:
            reason = "is not a checkpoint of plain weights, and nothing else is safe to load"
        except Exception:  # noqa: BLE001 - a damaged pickle can raise anything
            reason = "is not a PyTorch checkpoint, or is damaged or incomplete"
    raise ModelError(f"{path} {reason}")


def _check_archive(path: Path) -> None:
    """PyTorch ignores a zip's checksums. Its older format is no zip, and has none."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_BYTES:
                raise ModelError(f"{path} unpacks to over the limit of {MAX_BYTES >> 20} MB")
            if archive.testzip():
                raise ModelError(f"{path} is damaged: download it again")


def _faults(state: State, wanted: State) -> list[str]:
    faults = [f"it also has {key[:80]!r}" for key in state if key not in wanted]
    for key, tensor in wanted.items():
        if key not in state:
            if not key.endswith(".num_batches_tracked"):  # older PyTorch did not count batches
                faults.append(f"it lacks {key}")
        elif state[key].shape != tensor.shape:
            faults.append(f"{key} is {list(state[key].shape)}, not {list(tensor.shape)}")
        elif (
            state[key].is_meta
            or state[key].layout != tensor.layout
            or (tensor.is_floating_point() and not state[key].is_floating_point())
        ):
            faults.append(f"{key} is not a plain float tensor")
    return faults
