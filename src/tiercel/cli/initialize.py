"""`tiercel initialize`: the first map without ROS."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tiercel.cli.options import Duration, Input, Threads, Topic, with_settings
from tiercel.initialization.settings import InitializerSettings
from tiercel.pipeline.node_settings import CameraSettings
from tiercel.realtime.signals import interrupt, stop_requests


@with_settings(InitializerSettings)
def initialize(
    source: Input,
    out: Annotated[Path, typer.Option(help="A new folder for the poses, the points and a plot.")],
    camera: Annotated[
        Path | None,
        typer.Option(help="A ROS calibration or ORB-SLAM's settings. Default: a bag's own."),
    ] = None,
    image_kind: Annotated[
        str, typer.Option(help=CameraSettings.declarations()["image_kind"].help)
    ] = "auto",
    topic: Topic = "",
    duration: Duration = 0,
    threads: Threads = 0,
    **settings: Any,
) -> None:
    """Find the first pose and 3D points of a moving camera, or say why there are none."""
    from tiercel.cli import console
    from tiercel.cli.playback import playback
    from tiercel.executors.threads import set_threads
    from tiercel.frames.calibration import Camera
    from tiercel.frames.sources import open_source
    from tiercel.outputs import new_output
    from tiercel.pipeline.first_map import StreamInitializer
    from tiercel.pipeline.map_files import initialize_to_folder

    kind, given = (
        CameraSettings(image_kind=image_kind),
        Camera.from_yaml(camera) if camera else None,
    )
    set_threads(threads)
    with (
        stop_requests(interrupt),
        new_output(out) as draft,
        open_source(source, topic=topic, on_skip=console.warn) as opened,
    ):
        initializer = StreamInitializer(InitializerSettings(**settings))
        rectified = kind.is_rectified(opened.topic)
        with playback(opened, duration, "initialising", initializer.executor, out) as frames:
            found = initialize_to_folder(frames, initializer, given, draft, rectified=rectified)
    console.say(f"A map {found}")
