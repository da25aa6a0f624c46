"""A video file as an input, and the decoding that network streams share with it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from tiercel.errors import FrameError, SourceError
from tiercel.frames.frame import DEFAULT_RATE, Deferred, Frame, Stream
from tiercel.image import Image, as_frame, check_size

# Cameras write titles in any encoding. From version 19 PyAV always allows that, and has no option.
LENIENT_TITLES: Any = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)

_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}
_BRIGHTNESS_FIRST = {"nv12", *(f"yuv{j}{n}p" for j in ("", "j") for n in (420, 422, 444))}
_DURATION_SLACK = 0.2  # seconds by which a whole file may fall short of its header


@contextmanager
def open_video(path: Path) -> Iterator[Stream]:
    """Open a file's first video stream."""
    try:
        # The prefix stops FFmpeg from reading a name with a colon as a protocol.
        container = av.open(f"file:{path}", **LENIENT_TITLES)
    except (av.InvalidDataError, EOFError):
        raise SourceError("it is not a video, an image or a bag, or it is truncated") from None
    with container:
        video = video_stream(container)
        frames = decode(video, _packets_to_the_end(container, video))
        yield Stream(frames, frame_rate(video), video.frames or None)


def video_stream(container: InputContainer) -> av.VideoStream:
    """The first video stream, if it can be decoded and is not oversized."""
    # FFmpeg would play a text file as a terminal animation.
    if not container.streams.video or container.format.name == "tty":
        raise SourceError("it has no video stream")
    video = container.streams.video[0]
    if (codec := video.codec_context) is None:
        raise SourceError("there is no decoder for its video codec")
    if codec.width:
        check_size(codec.width, codec.height)
    return video


def frame_rate(video: av.VideoStream) -> float:
    """Frames a second; the mean, where the rate varies."""
    # A raw stream has no times, and FFmpeg gives 25 as its mean whatever the codec says.
    mean = None if video.start_time is None else video.average_rate
    return float(mean or video.guessed_rate or DEFAULT_RATE)


def decode(video: av.VideoStream, packets: Iterable[Any]) -> Iterator[Frame | FrameError]:
    """Upright frames with rising times, and an error in place of each damaged one."""
    reformatter = VideoReformatter()
    period = 1 / frame_rate(video)
    time, shift = -period, 0.0
    for packet in packets:
        try:
            for picture in video.decode(packet):
                # Raw streams have no times, and those of joined recordings start again.
                if picture.pts is None:
                    time += period
                elif picture.time + shift > time:
                    time = picture.time + shift
                else:
                    time += period
                    shift = time - picture.time
                check_size(picture.width, picture.height)
                image = partial(_upright, picture, reformatter)
                yield Frame(Deferred(image, partial(_brightness, picture)), time=time)
        except av.FFmpegError as error:
            yield FrameError(f"the video is damaged here ({error.strerror})")
        except FrameError as error:
            yield error


def _upright(picture: av.VideoFrame, reformatter: VideoReformatter) -> Image:
    layout = "gray" if picture.format.name.startswith("gray") else "bgr24"
    image = _converted(picture, reformatter, layout)
    turn = _TURNS.get(picture.rotation % 360)
    return as_frame(image if turn is None else cv2.rotate(image, turn))


def _brightness(picture: av.VideoFrame) -> Image:
    if picture.format.name not in _BRIGHTNESS_FIRST:
        return _converted(picture, VideoReformatter(), "gray")
    plane: Any = picture.planes[0]
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[:, : picture.width]


def _converted(picture: av.VideoFrame, reformatter: VideoReformatter, layout: str) -> Image:
    try:
        # More threads would double the processor time that this takes.
        return np.asarray(reformatter.reformat(picture, format=layout, threads=1).to_ndarray())
    except av.FFmpegError as error:
        raise FrameError(f"the video's colours cannot be converted ({error.strerror})") from None


def _packets_to_the_end(container: InputContainer, video: av.VideoStream) -> Iterator[Any]:
    """The video's packets. FFmpeg ends a cut file as it does a whole one, so check its header."""
    if video.frames:  # MP4 and AVI; an AVI's duration follows the file size, its count does not
        streams: list[Any] = [video]
        declared = float(max(video.duration or 0, video.frames) * (video.time_base or 0))
    else:  # Matroska states one duration, that of its longest stream; the rest only estimate
        streams = list(container.streams)
        stated = "matroska" in container.format.name
        declared = (container.duration or 0) / av.time_base if stated else 0.0
    count, reached, cut_short = 0, 0.0, False
    for packet in container.demux(streams):
        start = packet.dts if packet.pts is None else packet.pts
        if start is not None:
            reached = max(reached, float((start + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == video.index:
            if packet.size:
                count, cut_short = count + 1, packet.is_corrupt
            yield packet
    slack = max(_DURATION_SLACK, 1.5 / frame_rate(video))
    if cut_short or (count != video.frames and reached < declared - slack):
        of_whole = f" of {declared:.1f} s" if declared else ""
        raise SourceError(f"the video is truncated: it ends at {reached:.1f} s{of_whole}")
