"""`tiercel model`: import, quantise, describe and export networks."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiercel.cli.options import INPUT_HELP, Duration, Input, Overwrite, Threads, Topic
from tiercel.errors import SettingError
from tiercel.settings import user_path

if TYPE_CHECKING:
    from tiercel.image import Image
    from tiercel.models.model import Model
    from tiercel.pipeline.model_detector import Comparison

model = typer.Typer(help="Import, quantise, describe and export networks.")

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A Tiercel model file, or `bundled`.")
]
ModelOrBundled = Annotated[
    Path | None, typer.Argument(metavar="[MODEL]", help="A model file. Default: the bundled one.")
]
NewModel = Annotated[Path, typer.Option(help="A new model file, such as resnet50.tiercel.")]
Samples = Annotated[int, typer.Option(min=1, max=256, help="Samples to take from INPUT.")]
Dpu = Annotated[bool, typer.Option("--dpu", help="Also make the DPU's form, which takes longer.")]
NewFolder = Annotated[Path, typer.Option(help="A new folder.")]
Keep = Annotated[bool, typer.Option("--keep", help="Write a detector even if it fails its check.")]
AsForDetect = Annotated[str, typer.Option(help="As for `tiercel detect`.")]

_SAMPLES = 32


@model.command("import")
def import_(
    checkpoint: Annotated[Path, typer.Argument(help="One of pysot's SiamRPN++ checkpoints.")],
    out: NewModel,
    source: Annotated[
        str, typer.Argument(metavar="[INPUT]", help=f"What to quantise on. {INPUT_HELP}")
    ] = "",
    constants: Annotated[
        str, typer.Option(help="Take another variant's tracking constants, such as resnet50_otb.")
    ] = "",
    samples: Samples = _SAMPLES,
    dpu: Dpu = False,
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    overwrite: Overwrite = False,
) -> None:
    """Make a model file from a checkpoint. Without INPUT it runs only in float."""
    from tiercel.models.extra import require_extra
    from tiercel.models.model_file import write_model

    if dpu and not source:
        raise SettingError("--dpu needs an INPUT to quantise on")
    require_extra("torch", "reading a checkpoint")
    from tiercel.models.checkpoint import import_checkpoint

    with _writing(out, overwrite, threads, checkpoint, source) as draft:
        made = import_checkpoint(checkpoint, constants)
        if source:
            made = _quantised(made, source, topic, duration, samples, dpu)
        write_model(made, draft)
    _announce(made, out)


@model.command()
def quantise(
    file: ModelFile,
    source: Input,
    out: NewModel,
    samples: Samples = _SAMPLES,
    dpu: Dpu = False,
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    overwrite: Overwrite = False,
) -> None:
    """Quantise a tracker's model on your own video. Ctrl-C ends a live input."""
    from tiercel.models.model_file import BUNDLED, read_model, write_model

    file = BUNDLED if file == Path("bundled") and not file.is_file() else file
    with _writing(out, overwrite, threads, file, source) as draft:
        made = _quantised(read_model(file), source, topic, duration, samples, dpu)
        write_model(made, draft)
    _announce(made, out)


@model.command()
def describe(file: ModelOrBundled = None) -> None:
    """Check a model file, and say what it holds."""
    from tiercel.cli import console
    from tiercel.models.description import describe_model
    from tiercel.models.model_file import BUNDLED, read_model

    for name, text in describe_model(read_model(file or BUNDLED)).items():
        console.say(f"{name + ':':<12}{text}")


@model.command()
def export(out: NewFolder, file: ModelOrBundled = None) -> None:
    """Write the float network as ONNX, a file for each part round the correlation."""
    from tiercel.cli import console
    from tiercel.models.model_file import BUNDLED, read_model
    from tiercel.models.onnx_export import export_onnx
    from tiercel.realtime.signals import interrupt, stop_requests

    with stop_requests(interrupt):
        written = export_onnx(read_model(file or BUNDLED), out)
    console.say(f"{', '.join(written)}: {out}")


@model.command("quantise-detector")
def quantise_detector(
    file: Annotated[Path, typer.Argument(metavar="ONNX", help="A float detector.")],
    source: Input,
    out: Annotated[Path, typer.Option(help="A new .onnx file.")],
    samples: Samples = _SAMPLES,
    keep: Keep = False,
    layout: AsForDetect = "auto",
    labels: AsForDetect = "",
    input_size: AsForDetect = "",
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    overwrite: Overwrite = False,
) -> None:
    """Quantise an ONNX detector on your own video, and check it against the original."""
    from tiercel.cli import console
    from tiercel.detection.detector import Detector
    from tiercel.models.extra import require_extra

    require_extra("onnx", "quantising a detector")
    from tiercel.pipeline.model_detector import quantise_and_compare, sample_frames

    if out.suffix.lower() != ".onnx":
        raise SettingError(f"--out must end in .onnx, not {out}")
    with _writing(out, overwrite, threads, file, source) as draft:
        original = Detector(
            file, executor="cpu", layout=layout, labels=labels, input_size=input_size
        )
        with _frames(source, topic, duration) as frames:
            sampled = sample_frames(original, frames, samples)
        comparison = quantise_and_compare(original, sampled, draft)
        console.say(f"{comparison.summary}; {comparison.speed}")
        _object(comparison.objections, out, keep)
    console.say(f"int8 detector: {out}")


@model.command("export-dpu")
def export_dpu(
    out: NewFolder,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A YOLO's .onnx, or a tracker's model. Default: the bundled one.",
        ),
    ] = None,
    source: Annotated[
        str, typer.Argument(metavar="[INPUT]", help=f"What to quantise a YOLO on. {INPUT_HELP}")
    ] = "",
    samples: Samples = _SAMPLES,
    keep: Keep = False,
    layout: AsForDetect = "auto",
    labels: AsForDetect = "",
    input_size: AsForDetect = "",
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
) -> None:
    """Check a network against the KV260's DPU, and write a folder for Vitis AI to compile."""
    from tiercel.cli import console
    from tiercel.models.dpu_folder import write_folder
    from tiercel.models.dpu_network import split_network
    from tiercel.models.model_file import BUNDLED, read_model

    file = file or BUNDLED
    if (file.suffix.lower() == ".onnx") != bool(source):
        raise SettingError(
            "a YOLO's .onnx needs an INPUT to quantise on; a tracker's model takes none, "
            "since `tiercel model quantise --dpu` gives it its integers"
        )
    with _writing(out, False, threads, file, source) as draft:
        if source:
            options = {"layout": layout, "labels": labels, "input_size": input_size}
            comparison = _export_detector(file, options, (source, topic, duration), samples, draft)
            console.say(comparison.summary)
            _object(comparison.inaccuracy, out, keep)
        else:
            write_folder(draft, split_network(read_model(file)).programs)
    console.say(f"for the DPU: {out}. Its README.md says how to compile it")


def _export_detector(
    file: Path, options: dict[str, Any], source: tuple[str, str, float], samples: int, out: Path
) -> "Comparison":
    from tiercel.cli import console
    from tiercel.detection.detector import Detector
    from tiercel.models.extra import require_extra
    from tiercel.realtime.signals import interrupt, stop_requests

    require_extra("onnx", "quantising a detector")
    from tiercel.pipeline.model_detector import sample_frames
    from tiercel.pipeline.model_dpu import export_and_compare, parts_of

    original = Detector(file, executor="cpu", **options)
    parts = parts_of(original)
    with _frames(*source) as frames:
        sampled = sample_frames(original, frames, samples)
    with stop_requests(interrupt):  # afresh, in case one has just ended a live input
        return export_and_compare(original, parts, sampled, out, console.track)


def _object(objections: list[str], out: Path, keep: bool) -> None:
    from tiercel.cli import console
    from tiercel.models.errors import ModelError

    if text := ", and ".join(objections):
        if not keep:
            raise ModelError(f"{out} was not written: {text} (--keep writes it anyway)")
        console.warn(f"warning: {text}")


@contextlib.contextmanager
def _writing(out: Path, overwrite: bool, threads: int, file: Path, source: str) -> Iterator[Path]:
    from tiercel.executors.threads import set_threads
    from tiercel.outputs import new_output, refuse_shared_paths
    from tiercel.realtime.signals import interrupt, stop_requests

    refuse_shared_paths([out], [file, user_path(source) if source else None])
    set_threads(threads)
    with stop_requests(interrupt), new_output(out, overwrite=overwrite) as draft:
        yield draft


@contextlib.contextmanager
def _frames(source: str, topic: str, duration: float) -> Iterator[Iterator["Image"]]:
    from tiercel.cli import console
    from tiercel.cli.playback import playback
    from tiercel.frames.sources import open_source

    with (
        open_source(source, topic=topic, on_skip=console.warn) as opened,
        playback(opened, duration, "sampling", "cpu", opened.name) as frames,
    ):
        yield (frame.image for frame in frames)


def _quantised(
    made: "Model", source: str, topic: str, duration: float, samples: int, dpu: bool
) -> "Model":
    from tiercel.cli import console
    from tiercel.models.quantisation import quantise as quantise_model
    from tiercel.pipeline.model_samples import patch_pairs
    from tiercel.realtime.signals import interrupt, stop_requests

    with _frames(source, topic, duration) as frames:
        pairs = patch_pairs(frames, made.constants, samples)
    with stop_requests(interrupt):  # afresh, in case one has just ended a live input
        return quantise_model(made, pairs, dpu=dpu, progress=console.track)


def _announce(made: "Model", out: Path) -> None:
    from tiercel.cli import console

    console.say(f"{made.name} in {', '.join(made.precisions)}: {out}")
