import struct
import subprocess
import sys
import threading
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tiercel.errors import SettingError, SourceError
from tiercel.frames.sources import open_source

COUNT = 40


def picture(index):
    """Noise, with the index as the grey level of the top-left corner."""
    image = np.random.default_rng(index).integers(0, 256, (48, 64, 3), np.uint8)
    image[:16, :16] = 6 * index + 4  # conversion to YUV and back darkens by up to 4
    return image


def number(frame):
    return int(frame.image[4:12, 4:12].mean() / 6)


def write_video(path, codec="libx264", *, ticks=range(COUNT), sound=0, **options):
    with av.open(f"file:{path}", "w", options=options) as container:
        video = container.add_stream(codec, rate=20, width=64, height=48)
        video.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        video.options = {"qp": "10"} if codec == "libx264" else {}
        if sound:
            audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "i2"), layout="mono")
            silence.rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence))
        for index, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(picture(index), "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, 20)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path


def write_images(folder, *names):
    folder.mkdir(exist_ok=True)
    for index, name in enumerate(names):
        (folder / name).write_bytes(cv2.imencode(Path(name).suffix, picture(index))[1].tobytes())
    return folder


def read(path, **options):
    with open_source(str(path), **options) as source:
        return source, list(source)


@pytest.mark.parametrize(
    ("name", "codec", "length"),
    [
        ("a.mp4", "libx264", COUNT),
        ("a.mkv", "libx264", None),
        ("a.ts", "libx264", None),
        ("a.h264", "libx264", None),
        ("a.avi", "mjpeg", COUNT),
    ],
)
def test_video(tmp_path, name, codec, length):
    source, frames = read(write_video(tmp_path / name, codec))
    assert [number(frame) for frame in frames] == [frame.index for frame in frames]
    assert [frame.time for frame in frames] == pytest.approx(np.arange(COUNT) / 20)
    assert (frames[7].name, frames[7].stamp_ns, frames[7].calibration) == ("000007", None, None)
    assert (source.rate, source.length, source.live) == (20, length, False)
    assert (source.skipped, source.dropped) == (0, 0)


def test_a_rate_rescales_uneven_times(tmp_path):
    path = write_video(tmp_path / "a.mp4", ticks=[0, 1, 2, 10, 11])
    source, frames = read(path)
    assert [frame.time for frame in frames] == pytest.approx([0, 0.05, 0.1, 0.5, 0.55])
    faster, frames = read(path, rate=source.rate * 5)
    assert faster.rate == source.rate * 5
    assert [frame.time for frame in frames] == pytest.approx([0, 0.01, 0.02, 0.1, 0.11])


def test_times_rise_across_joined_recordings(tmp_path):
    path = write_video(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    times = [frame.time for frame in read(path)[1]]
    assert times == pytest.approx(np.arange(2 * COUNT) / 20)


def test_a_title_that_is_not_utf_8_is_no_obstacle(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert b"Vid\xe9o" in path.read_bytes()
    assert len(read(path)[1]) == COUNT


@pytest.mark.parametrize(("clockwise_turns", "cos", "sin"), [(1, 0, 1), (2, -1, 0), (3, 0, -1)])
def test_rotation_metadata(tmp_path, clockwise_turns, cos, sin):
    path = write_video(tmp_path / "a.mp4")
    stored = read(path)[1][0].image
    content = bytearray(path.read_bytes())
    matrix = (value << 16 for value in (cos, sin, 0, -sin, cos))
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    assert np.array_equal(read(path)[1][0].image, np.rot90(stored, -clockwise_turns))


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.8])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mjpeg"}),
    ],
)
def test_truncated_video(tmp_path, name, options, fraction):
    path = write_video(tmp_path / name, **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with pytest.raises(SourceError, match="truncated"):
        read(path)


def test_whole_videos_are_not_called_truncated(tmp_path):
    assert len(read(write_video(tmp_path / "long sound.mkv", sound=5))[1]) == COUNT
    assert len(read(write_video(tmp_path / "gaps.avi", "mjpeg", ticks=[0, 1, 30]))[1]) == 3
    assert len(read(write_video(tmp_path / "trimmed.mp4", ticks=range(-20, 20)))[1]) == 20
    streamed = write_video(tmp_path / "fragments.mp4", movflags="frag_keyframe+empty_moov")
    assert len(read(streamed)[1]) == COUNT


def test_a_damaged_video_frame_is_skipped(tmp_path):
    path = write_video(tmp_path / "a.avi", "mjpeg")
    with av.open(path) as container:
        packet = bytes(list(container.demux())[5])
    path.write_bytes(path.read_bytes().replace(packet, bytes(len(packet))))
    notes = []
    source, frames = read(path, on_skip=notes.append)
    assert [number(frame) for frame in frames] == [frame.index for frame in frames]
    assert (len(frames), source.skipped, len(notes)) == (COUNT - 1, 1, 1)
    assert notes[0].startswith("skipped frame 5: the video is damaged")


@pytest.mark.parametrize("name", ["my clip", "vidéo 映像", "100%d", "concat:a", "a@b:c", "\udcff"])
def test_odd_names_are_just_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4").rename(f"{name}.mp4")
    write_images(tmp_path / name, f"{name}.png")
    for path, count in [(f"{name}.mp4", COUNT), (name, 1), (f"{name}/{name}.png", 1)]:
        source, frames = read(path)
        assert len(frames) == count
        assert source.name == path.replace("\udcff", "?")


@pytest.mark.parametrize(
    "names",
    [
        ["f1.png", "F2.PNG", "f10.JPG", "f10b.jpeg", "g.bmp"],
        ["9.5.png", "10.25.png", "10.5.png", "11.png"],
    ],
)
def test_folder_order(tmp_path, names):
    write_images(tmp_path, *names, "._f0.png")
    (tmp_path / "metadata.yaml").write_text("stray")
    (tmp_path / "folder.png").mkdir()
    source, frames = read(tmp_path, rate=10)
    assert [frame.name for frame in frames] == [Path(name).stem for name in names]
    assert [number(frame) for frame in frames] == list(range(len(names)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(names)) / 10)
    assert (source.length, source.skipped) == (len(names), 0)


def test_names_in_a_folder_are_unique(tmp_path):
    source, frames = read(write_images(tmp_path, "a.jpg", "a.png", "b.png"))
    assert [frame.name for frame in frames] == ["a.jpg", "a.png", "b"]
    assert source.rate == 30


def test_a_folder_named_like_a_camera_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "00", "a.png")
    assert not read("00")[0].live


def test_bad_images_are_skipped_and_explained(tmp_path):
    write_images(tmp_path, "0.png", "1.png", "2.jpg", "3.png", "4.png")
    (tmp_path / "0.png").write_bytes(b"")
    (tmp_path / "2.jpg").write_bytes((tmp_path / "2.jpg").read_bytes()[:900])
    (tmp_path / "4.png").write_text("not an image")
    notes = []
    source, frames = read(tmp_path, on_skip=notes.append)
    assert [frame.index for frame in frames] == [1, 3]
    assert [frame.time for frame in frames] == pytest.approx([0, 2 / 30])
    assert source.skipped == 3
    assert notes == [
        "skipped frame 0: 0.png: the frame has no data",
        "skipped frame 2: 2.jpg: the JPEG is truncated after 900 bytes",
        "skipped frame 4: 4.png: the image is damaged, or in an unknown format",
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "not a video"),
        ("a.mp4", b"text", "not a video"),
        ("a.txt", b"some notes\n" * 200, "no video stream"),
        ("a.png", b"text", "no usable frame.*damaged"),
        ("a.bag", b"text", "damaged or truncated"),
        ("a.mcap", b"", "damaged or truncated"),
        ("a.db3", b"text" * 999, "damaged or truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=f"{name}: .*{cause}"):
        open_source(str(tmp_path / name))


def test_other_refusals(tmp_path):
    write_images(tmp_path / "input", "a.png")
    with pytest.raises(SourceError, match=r"no images.*\(input\)"):
        read(tmp_path)
    with pytest.raises(SourceError, match=r"absent\.mp4: no such file"):
        read(tmp_path / "absent.mp4")
    with pytest.raises(SourceError, match="too long"):
        read("x" * 300)
    with pytest.raises(SourceError, match="no input"):
        read("")
    with pytest.raises(SettingError, match="rate"):
        read(tmp_path / "input", rate=-1)


def test_it_reads_ahead_but_not_far(tmp_path, monkeypatch):
    decoded = threading.Semaphore(0)
    monkeypatch.setattr(
        "tiercel.frames.folder.decode_file", lambda _: decoded.release() or picture(0)
    )
    with open_source(str(write_images(tmp_path, *(f"{n}.png" for n in range(9))))) as source:
        next(iter(source))
        assert all(decoded.acquire(timeout=10) for _ in range(3))
        assert not decoded.acquire(timeout=0.1)
        assert [frame.index for frame in source] == list(range(1, 9))


def test_close_ends_the_iteration_and_the_thread(tmp_path):
    before = set(threading.enumerate())
    source = open_source(str(write_video(tmp_path / "a.mp4")))
    (reader,) = set(threading.enumerate()) - before
    for frame in source:
        assert frame.index == 0
        source.close()
    source.close()
    reader.join(10)
    assert not reader.is_alive()


def test_images_need_no_video_or_bag_library(tmp_path):
    script = (
        "import sys; from tiercel.frames.sources import open_source;"
        "list(open_source(sys.argv[1]));"
        "assert not {'av', 'rosbags', 'rclpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write_images(tmp_path, "a.png")], check=True)
