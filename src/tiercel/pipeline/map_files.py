"""Find the first map in the frames of a source, and write it into a folder."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from tiercel.errors import FrameError, SettingError, TiercelError
from tiercel.frames.calibration import Camera
from tiercel.frames.drawing import draw_matches
from tiercel.frames.sources import Frame
from tiercel.image import Image
from tiercel.initialization.attempt import Map, Reason
from tiercel.pipeline.first_map import (
    SCALE_NOTE,
    Pose,
    StampedAttempt,
    StreamInitializer,
    camera_in_first_view,
)
from tiercel.pipeline.map_plot import plot_map

POSES, POINTS, PLOT = "poses.txt", "points.ply", "map.png"


def initialize_to_folder(
    frames: Iterable[Frame],
    initializer: StreamInitializer,
    camera: Camera | None,
    folder: Path,
    *,
    rectified: bool,
) -> str:
    """Return what was found, or raise with the commonest reason. No `camera` means the bag's."""
    reasons: Counter[Reason] = Counter()
    explanations: dict[Reason, str] = {}
    for frame in frames:
        if not (own := camera or frame.calibration):
            raise SettingError("the input has no calibration: give one with --camera")
        stamp = frame.stamp_ns or round(frame.time * 1e9)
        try:
            result = initializer.add(frame.image, own.rectified() if rectified else own, stamp)
        except FrameError as error:
            raise FrameError(f"frame {frame.name}: {error}") from None
        attempt = result.attempt
        if attempt.map:
            _write(result, attempt.map, frame.image, folder)
            return f"at frame {frame.name}: {attempt.explanation}; {SCALE_NOTE}"
        if attempt.reason is not Reason.FIRST_FRAME:
            reasons[attempt.reason] += 1
            explanations[attempt.reason] = attempt.explanation
    if not reasons:
        raise TiercelError("no map: it takes at least two frames")
    counts = ", ".join(f"{count} {reason.value}" for reason, count in reasons.most_common())
    raise TiercelError(f"no map ({counts}): {explanations[reasons.most_common()[0][0]]}")


def _write(result: StampedAttempt, found: Map, frame: Image, folder: Path) -> None:
    folder.mkdir()
    views = [
        (result.first_view_stamp, Pose((0, 0, 0), (0, 0, 0, 1))),
        (result.stamp, camera_in_first_view(found)),
    ]
    lines = [f"# Camera to first view, in optical axes; {SCALE_NOTE}", "# time x y z qx qy qz qw"]
    for stamp, (position, quaternion) in views:
        numbers = " ".join(f"{each:.9f}" for each in (*position, *quaternion))
        lines.append(f"{stamp // 10**9}.{stamp % 10**9:09d} {numbers}")
    (folder / POSES).write_text("\n".join(lines) + "\n")

    header = ["ply", "format ascii 1.0", f"comment In the first view's optical axes; {SCALE_NOTE}"]
    header += [f"element vertex {len(found.points)}", *(f"property float {axis}" for axis in "xyz")]
    with (folder / POINTS).open("w") as file:
        np.savetxt(
            file, found.points, "%.7g", header="\n".join([*header, "end_header"]), comments=""
        )

    attempt = result.attempt
    matches = draw_matches(frame, "", attempt.matched_pixels, attempt.inlier_mask)
    plot = plot_map(found, matches, f"{len(found.points)} points; {SCALE_NOTE}")
    (folder / PLOT).write_bytes(cv2.imencode(".png", plot)[1].data)
