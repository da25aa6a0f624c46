"""`tiercel demo`: the nodes over real ROS 2, on this machine only."""

import math
from pathlib import Path
from typing import Annotated

import typer

from tiercel.cli.options import INPUT_HELP, Topic
from tiercel.realtime.signals import interrupt, stop_requests

_LIVE_SECONDS = 20


def demo(
    source: Annotated[
        str | None, typer.Argument(metavar="INPUT", help=f"{INPUT_HELP} Default: a rendered room.")
    ] = None,
    camera: Annotated[
        Path | None, typer.Option(help="INPUT's calibration, for a map. Default: a bag's own.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="An ONNX detector, whose boxes then start the tracks.")
    ] = None,
    topic: Topic = "",
    duration: Annotated[
        float,
        typer.Option(min=0, help=f"Seconds to play; 0 is a whole file, or {_LIVE_SECONDS} s live."),
    ] = 0,
) -> None:
    """Play an input through the nodes; leave an annotated video and a report in a new folder."""
    from tiercel.cli import console
    from tiercel.detection.detector import Detector
    from tiercel.evaluation.clips import write_video
    from tiercel.evaluation.report import REPORT, Report
    from tiercel.evaluation.scene import RenderedScene
    from tiercel.evaluation.table import stage_tables
    from tiercel.frames.calibration import Camera
    from tiercel.frames.sources import open_source
    from tiercel.outputs import new_output, unused_folder
    from tiercel.ros.environment import keep_on_localhost
    from tiercel.ros.main import ros_context
    from tiercel.ros.stock_graph import stock_graph

    keep_on_localhost()
    with stop_requests(interrupt), ros_context():
        from tiercel.ros.demo import TIMING, VIDEO, run_demo

        # Refuse wrong inputs before making anything.
        calibration = Camera.from_yaml(camera) if camera else None
        if source is not None:
            with open_source(source, topic=topic) as frames:
                first = next(iter(frames))
            if calibration:
                calibration.check_size(first.image.shape[1], first.image.shape[0])
            calibration = calibration or first.calibration
        if model:
            Detector(model)
        folder = unused_folder("tiercel-demo")
        if source is None:
            scene, source = RenderedScene(), str(folder / "room.mp4")
            pictures = (scene.render(at).image for at in range(len(scene)))
            with new_output(folder / "room.mp4") as draft:
                write_video(console.track(pictures, "rendering", len(scene)), draft, scene.rate)
            camera = folder / "room.yaml"
            calibration = Camera.pinhole(scene.width, scene.height, scene.camera_matrix[0, 0])
            with new_output(camera) as draft:
                draft.write_text(calibration.as_yaml())
        with open_source(source, topic=topic) as frames:
            seconds = duration or (_LIVE_SECONDS if frames.live else 0)
            total = round(seconds * frames.rate) if 0 < seconds < math.inf else frames.length
        console.warn(f"Playing {frames.name} through the nodes (a first start compiles them)")
        with stop_requests() as stop, console.progress_bar("playing", total) as advance:
            parameters = {"input": source, "bag_topic": topic, "calibration": str(camera or "")}
            nodes = stock_graph(calibrated=bool(calibration and calibration.focal), model=model)
            outcome = run_demo(nodes, parameters, frames.rate, seconds, folder, advance, stop)
            facts = {"Input": frames.name, "Map": outcome.map}
            Report("Tiercel demo", facts, [outcome.fates], outcome.samples).write(folder / REPORT)
    for table in (*stage_tables(outcome.fates.timings), outcome.fates):
        console.show(table)
    console.say(f"Map: {outcome.map}")
    console.say(f"Video: {folder / VIDEO}\nTiming of each frame: {folder / TIMING}")
    console.say(f"Report: {folder / REPORT}")
