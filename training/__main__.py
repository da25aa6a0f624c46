"""Train the small SiamRPN++ on still images, quantise it, and write a model file."""

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

import tiercel
from tiercel.errors import SettingError, SourceError, TiercelError
from tiercel.models.build import build_model
from tiercel.models.network import SiamRpn
from tiercel.outputs import new_output
from training.batches import Batches, Pairs
from training.fit import CONSTANTS, fit, initial_network
from training.photos import read_instances

BACKBONE = "timm/resnet18.a1_in1k"
_REPORT_STEPS = 200


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    if not 0 < options.minutes < math.inf or min(options.threads, options.pairs) < 1:
        raise SettingError("--minutes, --threads and --pairs must be above 0")
    tiercel.set_threads(options.threads)
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    instances = read_instances(options.images, options.annotations)
    print(f"{len(instances)} objects", flush=True)
    # Opened first, so that an output which cannot be written does not cost an hour.
    with new_output(options.out, overwrite=options.overwrite) as draft:
        network = _network(options.backbone, options.checkpoint)
        if not options.checkpoint:
            pairs = Pairs(instances, CONSTANTS.template_size, options.seed)
            _train(network, pairs, 60 * options.minutes, options.out.with_suffix(".safetensors"))
        pairs = Pairs(instances, CONSTANTS.template_size, options.seed + 1)
        patches = pairs.patches(CONSTANTS.search_size, options.pairs)
        build_model(network.eval(), CONSTANTS, patches, draft, half=True, overwrite=True)
    print(f"wrote {options.out}")


def _network(backbone: Path | None, checkpoint: Path | None) -> SiamRpn:
    path = checkpoint or backbone or hf_hub_download(BACKBONE, "model.safetensors")
    try:
        if not checkpoint:
            return initial_network(load_file(path))
        network = SiamRpn("small")
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        kind = "a checkpoint of this command" if checkpoint else "ResNet-18's weights"
        raise SourceError(f"cannot read {path} as {kind} ({type(error).__name__})") from None
    return network


def _train(network: SiamRpn, pairs: Pairs, seconds: float, checkpoint: Path) -> None:
    losses, steps = fit(network, Batches(pairs, network.backbone), seconds), 0
    while recent := list(itertools.islice(losses, _REPORT_STEPS)):
        steps += len(recent)
        loss, overlap, found = (statistics.fmean(each) for each in zip(*recent, strict=True))
        print(
            f"step {steps}: loss {loss:.3f}, overlap {overlap:.3f}, found {found:.1%}", flush=True
        )
        with new_output(checkpoint, overwrite=True) as draft:
            save_file({key: each.contiguous() for key, each in network.state_dict().items()}, draft)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    add = parser.add_argument
    add("images", type=Path, help="the folder of photographs")
    add("annotations", type=Path, help="their boxes and polygons, in COCO's JSON format")
    add("--out", type=Path, required=True, help="the model file; checkpoints are kept beside it")
    add("--overwrite", action="store_true", help="replace the model file if it exists")
    add("--minutes", type=float, default=60, help="time to train for (default: %(default)s)")
    add("--threads", type=int, default=1, help="(default: %(default)s)")
    add("--seed", type=int, default=0, help="(default: %(default)s)")
    add("--pairs", type=int, default=128, help="to calibrate on (default: %(default)s)")
    add("--backbone", type=Path, help=f"ResNet-18 as safetensors, instead of fetching {BACKBONE}")
    add("--checkpoint", type=Path, help="do not train: make the model file from this checkpoint")
    return parser


if __name__ == "__main__":
    try:
        main()
    except TiercelError as error:
        sys.exit(f"error: {error}")
